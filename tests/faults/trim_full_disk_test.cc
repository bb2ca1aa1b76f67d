// Trimming is the way out of a full disk, so it has to work on one: a tmpfs in a mount namespace.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/faults/numbered.h"
#include "tests/faults/own_process.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

// Runs the current test again with a TMPDIR of 4 MiB.
void rerun_with_small_tmpdir() {
  const Scratch mount_point;
  for (const char* flags : {"-m", "-Urm"}) {
    std::vector<std::string> launcher{
        "unshare",
        flags,
        "sh",
        "-c",
        R"(mount -t tmpfs -o size=4m tmpfs "$0" && TMPDIR="$0" exec "$@")",
        mount_point.path()};
    std::vector<std::string> trial = launcher;
    trial.insert(trial.begin(), "env");
    trial.emplace_back("true");
    if (Child(trial).wait() != 0) continue;
    rerun_in_own_process(std::move(launcher));
    return;
  }
  GTEST_SKIP() << "mounting needs CAP_SYS_ADMIN or a user namespace";
}

// Returns the next offset, with not a byte left on the disk.
std::uint64_t append_until_disk_is_full(const Stream& stream, std::uint64_t offset) {
  constexpr std::uint64_t kRecords = 20;
  Producer producer = ok(stream.producer());
  Result<Receipt> receipt;
  while ((receipt = producer.append(numbered_batch(offset, kRecords)))) offset += kRecords;
  EXPECT_EQ(receipt.error().code, ErrorCode::kDiskFull);
  std::ofstream(stream.path().parent_path() / "ballast", std::ios::app)
      << std::string(std::filesystem::space(stream.path()).available, 'b');
  EXPECT_EQ(std::filesystem::space(stream.path()).available, 0U);
  return offset;
}

void check_trim_makes_room(const StreamConfig& config) {
  if (!in_own_process()) {
    rerun_with_small_tmpdir();
    return;
  }
  const Scratch scratch;
  const Engine engine = ok(Engine::start());
  Stream stream = ok(engine.create(scratch / "stream", config));
  std::uint64_t first_offset = 0;
  std::uint64_t next_offset = append_until_disk_is_full(stream, 0);
  // Half by the writer that ran out of space, half by a new one, and then everything.
  for (int round = 0; round < 3; ++round) {
    SCOPED_TRACE(round);
    if (round == 1) {
      ok(stream.close());
      stream = ok(engine.open(scratch / "stream"));
    }
    first_offset = round == 2 ? next_offset : (first_offset + next_offset) / 2 + 1;
    ok(stream.trim(0, first_offset));
    EXPECT_GT(std::filesystem::space(scratch.path()).available, 1U << 20);

    const std::uint64_t full_at = next_offset;
    next_offset = append_until_disk_is_full(stream, next_offset);
    EXPECT_GT(next_offset, full_at + 1000);
    EXPECT_EQ(read_numbered(stream, 0, first_offset), next_offset);
    const Stream follower = ok(engine.open(scratch / "stream", {.read_only = true}));
    EXPECT_EQ(read_numbered(follower, 0, first_offset), next_offset);
    const Verification full = ok(follower.verify());
    EXPECT_EQ(full.records, next_offset - first_offset);
    EXPECT_THAT(full.damage, testing::IsEmpty());
    // Appends may have taken the room for the index of a segment that was being sealed.
    EXPECT_THAT(full.warnings, testing::Each(testing::HasSubstr(".idx is missing")));
  }
  // Once there is room, the next writer makes them.
  first_offset = (first_offset + next_offset) / 2;
  ok(stream.trim(0, first_offset));
  ok(stream.close());
  EXPECT_EQ(verify_clean(ok(engine.open(scratch / "stream"))), next_offset - first_offset);
}

TEST(TrimOnAFullDisk, FreesSegmentsAndAppendsResume) {
  check_trim_makes_room({.segment_bytes = 256 << 10, .regroup = false});
}

TEST(TrimOnAFullDisk, FreesPartOfTheOnlySegmentAndAppendsResume) { check_trim_makes_room({}); }

}  // namespace
}  // namespace sluice::test
