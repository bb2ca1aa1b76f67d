// A file system that is really full or read-only: a small tmpfs, in a private mount namespace.
#include <gtest/gtest.h>
#include <sys/mount.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>

#include "tests/faults/confinement.h"
#include "tests/faults/numbered.h"
#include "tests/faults/own_process.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kBatchRecords = 4;

// The command that gives a program mounts of its own, if this user may have any.
std::optional<std::vector<std::string>> mount_launcher() {
  const Scratch scratch;
  for (const char* flags : {"-m", "-Urm"}) {
    if (Child({"env", "unshare", flags, "mount", "-t", "tmpfs", "tmpfs", scratch.path()}).wait() ==
        0) {
      return std::vector<std::string>{"unshare", flags};
    }
  }
  return std::nullopt;
}

class SmallDisk {
 public:
  SmallDisk() { check_call(::mount("tmpfs", root().c_str(), "tmpfs", 0, "size=4m"), "mount"); }
  SmallDisk(const SmallDisk&) = delete;
  SmallDisk& operator=(const SmallDisk&) = delete;
  ~SmallDisk() { ::umount2(root().c_str(), MNT_DETACH); }

  const fs::path& root() const { return scratch_.path(); }
  fs::path stream() const { return root() / "stream"; }
  std::uintmax_t free_bytes() const { return fs::space(root()).available; }

  // Takes up all that is free but `spare_bytes`.
  void fill(std::uintmax_t spare_bytes = 0) const {
    std::ofstream(root() / "ballast", std::ios::app)
        << std::string(free_bytes() - spare_bytes, 'b');
    EXPECT_EQ(free_bytes(), spare_bytes);
  }
  void make_room() const { fs::remove(root() / "ballast"); }

  void remount(unsigned long flags) const {
    check_call(::mount(nullptr, root().c_str(), nullptr, MS_REMOUNT | flags, nullptr), "remount");
  }

 private:
  Scratch scratch_;
};

// Returns the refusal, and moves `offset` past each batch that was confirmed.
Error append_until_refused(Producer& producer, std::uint64_t& offset) {
  for (;; offset += kBatchRecords) {
    const Result<Receipt> receipt = producer.append(numbered_batch(offset, kBatchRecords));
    if (!receipt) return receipt.error();
  }
}

std::uint64_t leave_crashed_stream(const Engine& engine, const fs::path& path) {
  const Scratch elsewhere;
  const Stream stream =
      ok(engine.create(elsewhere / "live", {.segment_bytes = 16 << 10, .regroup = false}));
  append_numbered(stream, 20, kBatchRecords);
  copy_as_if_killed(stream.path(), path);
  return 20 * kBatchRecords;
}

void on_small_disk(void (*body)(const SmallDisk&, const Engine&)) {
  if (in_own_process()) {
    const SmallDisk disk;
    body(disk, ok(Engine::start()));
    return;
  }
  const auto launcher = mount_launcher();
  if (!launcher) GTEST_SKIP() << "mounting needs CAP_SYS_ADMIN or a user namespace";
  rerun_in_own_process(*launcher);
}

void check_fills_and_resumes(const SmallDisk& disk, const Engine& engine,
                             const StreamConfig& config) {
  disk.fill(3 << 20);
  const Stream stream = ok(engine.create(disk.stream(), config));
  Producer producer = ok(stream.producer());
  std::uint64_t confirmed = 0;
  const Error refusal = append_until_refused(producer, confirmed);
  EXPECT_EQ(refusal.code, ErrorCode::kDiskFull);
  EXPECT_EQ(refusal.system_error, ENOSPC);
  EXPECT_TRUE(refusal.message.contains(disk.stream().native())) << refusal.message;

  // What is left, now that any space that was set aside has been given back.
  std::cout << "measured: " << disk.free_bytes() << " of " << (3 << 20)
            << " bytes were free after the first refusal\n";
  EXPECT_LE(disk.free_bytes(), 3U * 4096) << "a batch, a header and an index page would have fit";

  disk.fill();
  EXPECT_EQ(error_of(producer.append(numbered_batch(confirmed, 40))).code, ErrorCode::kDiskFull);
  EXPECT_EQ(read_numbered(stream), confirmed);
  EXPECT_EQ(read_numbered(ok(engine.open(disk.stream(), {.read_only = true}))), confirmed);

  disk.make_room();
  ok(producer.append(numbered_batch(confirmed, 40)));
  EXPECT_EQ(read_numbered(stream), confirmed + 40);
  ok(stream.close());
  EXPECT_EQ(verify_clean(ok(engine.open(disk.stream()))), confirmed + 40);
}

TEST(FullDisk, RefusesOnlyWhenFullAndResumesWithoutARestart) {
  on_small_disk([](const SmallDisk& disk, const Engine& engine) {
    check_fills_and_resumes(disk, engine, {});
  });
}

TEST(FullDisk, RefusesOnlyWhenFullAndResumesInWrittenModeWithSmallSegments) {
  on_small_disk([](const SmallDisk& disk, const Engine& engine) {
    check_fills_and_resumes(disk, engine,
                            {.durability = Durability::kWritten, .segment_bytes = 64 << 10});
  });
}

TEST(FullDisk, WhereverARollRunsOutOfSpaceNothingIsLostOrFalselyConfirmed) {
  on_small_disk([](const SmallDisk& disk, const Engine& engine) {
    const Stream stream = ok(engine.create(disk.stream(), {.segment_bytes = 8 << 10}));
    Producer producer = ok(stream.producer());
    std::uint64_t confirmed = 0;
    for (std::uintmax_t pages = 0; pages < 12; ++pages) {
      disk.make_room();
      disk.fill(pages * 4096);
      EXPECT_EQ(append_until_refused(producer, confirmed).code, ErrorCode::kDiskFull);
      EXPECT_EQ(read_numbered(stream), confirmed);
    }
    EXPECT_GT(confirmed, 0U);
    ok(stream.close());
    EXPECT_EQ(read_numbered(ok(engine.open(disk.stream()))), confirmed);
  });
}

TEST(FullDisk, PipelinedBatchesOfANamedProducerAreStoredOnceAndWithoutAGap) {
  on_small_disk([](const SmallDisk& disk, const Engine& engine) {
    constexpr std::uint64_t kRecords = 2000;
    const Stream stream = ok(engine.create(disk.stream()));
    // Returns how many records were confirmed.
    const auto send_all = [&] {
      Producer producer = ok(stream.producer({.name = "relay"}));
      std::atomic<std::uint64_t> confirmed = 0;
      for (std::uint64_t offset = 0; offset < kRecords; offset += 20) {
        const auto count = [&](const Result<Receipt>& receipt) { confirmed += receipt ? 20 : 0; };
        if (!producer.append(numbered_batch(offset, 20), count)) break;
      }
      ok(producer.wait());
      return confirmed.load();
    };
    disk.fill(700 << 10);
    const std::uint64_t confirmed = send_all();
    EXPECT_LT(confirmed, kRecords);
    EXPECT_EQ(read_numbered(stream), confirmed);

    disk.make_room();
    EXPECT_EQ(send_all(), kRecords);
    EXPECT_EQ(read_numbered(stream), kRecords);
  });
}

TEST(FullDisk, StreamOpensReadsAndIsDeletedWithNoByteFreeEvenAfterACrash) {
  on_small_disk([](const SmallDisk& disk, const Engine& engine) {
    const std::uint64_t records = leave_crashed_stream(engine, disk.stream());
    fs::remove(files_in(disk.stream(), ".idx").at(0));
    // First as the crash left it, then closed cleanly.
    for (int round = 0; round < 2; ++round) {
      disk.fill();
      EXPECT_EQ(read_numbered(ok(engine.open(disk.stream(), {.read_only = true}))), records);
      const Stream stream = ok(engine.open(disk.stream()));
      EXPECT_EQ(read_numbered(stream), records);
      EXPECT_EQ(ok(stream.verify()).records, records);
      ok(stream.close());
    }
    disk.fill();
    EXPECT_EQ(error_of(engine.create(disk.root() / "new")).code, ErrorCode::kDiskFull);
    ok(engine.remove(disk.stream()));
    append_numbered(ok(engine.create(disk.root() / "new")), 1, 1);
  });
}

TEST(ReadOnlyDisk, CrashedStreamIsReadInFullAndWritersAreToldWhy) {
  on_small_disk([](const SmallDisk& disk, const Engine& engine) {
    const std::uint64_t records = leave_crashed_stream(engine, disk.stream());
    disk.remount(MS_RDONLY);
    const Stream follower = ok(engine.open(disk.stream(), {.read_only = true}));
    EXPECT_EQ(read_numbered(follower), records);
    EXPECT_EQ(verify_clean(follower), records);
    for (const Error& error :
         {error_of(engine.open(disk.stream())), error_of(engine.remove(disk.stream())),
          error_of(engine.create(disk.root() / "new"))}) {
      EXPECT_EQ(error.code, ErrorCode::kReadOnly) << error.message;
    }

    disk.remount(0);
    append_numbered(ok(engine.open(disk.stream())), 1, 1);
    EXPECT_EQ(read_numbered(follower), records + 1);
  });
}

}  // namespace
}  // namespace sluice::test
