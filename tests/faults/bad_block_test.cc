// Blocks that the device cannot read.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "engine/api/states.h"
#include "tests/faults/host_fakes.h"
#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

class BadBlock : public testing::Test {
 protected:
  static constexpr std::uint64_t kBlockBytes = 4096;
  static constexpr std::uint64_t kRecords = 12;

  static Engine failing_at(std::uint64_t position, const std::string& suffix = ".log",
                           std::shared_ptr<const std::atomic<bool>> cured = nullptr) {
    return ok(engine::start_engine(
        std::make_unique<FussyDisk>(kBlockBytes,
                                    FussyDisk::BadByte{position, suffix, std::move(cured)}),
        {.io_backend = IoBackend::kPosix}));
  }

  // Two segments of six runs, each run with one record.
  void make_two_segments() const {
    const Stream stream = ok(engine.create(path, {.segment_bytes = 20'000, .regroup = false}));
    for (std::uint64_t number = 0; number < kRecords; ++number)
      append(stream, {std::string(3000, 'x')});
  }

  void lose_every_proof() const {
    std::filesystem::remove(path / "state");
    for (const auto& index : files_in(path, ".idx")) std::filesystem::remove(index);
  }

  std::uint64_t last_byte() const { return file_size(files_in(path, ".log").back()) - 1; }

  // Returns how many were read. The others must have been reported.
  static std::uint64_t salvage(const Stream& stream) {
    const Replayed replayed = replay(stream, {.skip_damaged = true});
    if (replayed.error) throw std::runtime_error(replayed.error->message);
    std::uint64_t lost = 0;
    for (const Loss& loss : replayed.damaged) lost += loss.records;
    EXPECT_EQ(replayed.records.size() + lost, kRecords);
    return replayed.records.size();
  }

  Scratch scratch;
  std::filesystem::path path = scratch / "stream";
  Engine engine = ok(Engine::start());
};

TEST_F(BadBlock, IsPassedOnlyByAReaderThatAsksTo) {
  append(ok(engine.create(path)), std::vector(100, std::string(10'000, 'x')));
  const Stream stream = ok(failing_at(505'000).open(path, {.read_only = true}));

  const Replayed strict = replay(stream);
  ASSERT_TRUE(strict.error.has_value());
  EXPECT_EQ(strict.error->code, ErrorCode::kIo);

  // The block holds the end of record 49 and the start of record 50.
  const Replayed skipping = replay(stream, {.skip_damaged = true});
  EXPECT_EQ(skipping.damaged, (std::vector<Loss>{{0, 49, 50, 1}, {0, 50, 51, 1}}));
  EXPECT_EQ(skipping.records.size(), 98U);
  const Verification verification = ok(stream.verify());
  ASSERT_EQ(verification.damage.size(), 1U);
  EXPECT_EQ(verification.damage[0].loss, (Loss{0, 49, 51, 2}));
}

TEST_F(BadBlock, AnywhereInASegmentCostsOnlyItsOwnRecords) {
  make_two_segments();
  const std::vector<std::filesystem::path> segments = files_in(path, ".log");
  ASSERT_EQ(segments.size(), 2U);
  for (const bool indexed : {true, false}) {
    for (std::uint64_t at = 0; at < file_size(segments.back()); at += kBlockBytes) {
      SCOPED_TRACE("at " + std::to_string(at));
      const Engine failing = failing_at(at);
      const auto follower = [&] { return ok(failing.open(path, {.read_only = true})); };
      const Result<Reader> strict = follower().reader();
      EXPECT_EQ(strict ? replay(follower()).error.value().code : strict.error().code,
                ErrorCode::kIo);
      // In each segment, the block has parts of at most three records.
      const std::uint64_t read = salvage(follower());
      EXPECT_GE(read, kRecords - 6);
      EXPECT_LT(read, kRecords);
      EXPECT_EQ(ok(follower().verify()).records, read);
    }
    if (!indexed) break;
    for (const auto& index : files_in(path, ".idx")) std::filesystem::remove(index);
  }
}

TEST_F(BadBlock, InAnIndexCostsNothing) {
  make_two_segments();
  for (const std::uint64_t at :
       {std::uint64_t{0}, std::uint64_t{200}, file_size(files_in(path, ".idx").back()) - 1}) {
    const Engine failing = failing_at(at, ".idx");
    const Stream follower = ok(failing.open(path, {.read_only = true}));
    EXPECT_EQ(read_all(follower).size(), kRecords);
    EXPECT_EQ(ok(follower.verify()).warnings.size(), 2U);
    EXPECT_EQ(read_all(ok(failing.open(path))).size(), kRecords);
  }
}

TEST_F(BadBlock, IsNeverCutOffAsATornTail) {
  make_two_segments();
  lose_every_proof();
  const Engine failing = failing_at(last_byte());

  // Nothing proves that the last run was flushed, so salvage can only give a notice of it.
  const Stream follower = ok(failing.open(path, {.read_only = true}));
  EXPECT_FALSE(replay(follower, {.skip_damaged = true}).error);
  EXPECT_TRUE(std::ranges::any_of(follower.notices(), [](const std::string& notice) {
    return notice.contains("cannot be read; it may hold records from offset");
  }));
  EXPECT_EQ(error_of(failing.open(path)).code, ErrorCode::kIo);
  EXPECT_EQ(read_all(ok(engine.open(path))).size(), kRecords);
}

TEST_F(BadBlock, AtAnUnprovenEndFailsVerifyAndStrictReadersUntilItPasses) {
  make_two_segments();
  lose_every_proof();
  const auto cured = std::make_shared<std::atomic<bool>>(false);
  const std::string last_segment = files_in(path, ".log").back().filename();
  const Stream follower =
      ok(failing_at(last_byte(), last_segment, cured).open(path, {.read_only = true}));

  EXPECT_EQ(error_of(follower.verify()).code, ErrorCode::kIo);
  EXPECT_LT(replay(follower, {.skip_damaged = true}).records.size(), kRecords);
  const Error refusal = error_of(follower.reader());
  EXPECT_EQ(refusal.code, ErrorCode::kIo);
  EXPECT_TRUE(refusal.message.contains("it may hold records from offset")) << refusal.message;

  *cured = true;
  EXPECT_EQ(read_all(follower).size(), kRecords);
  EXPECT_EQ(ok(follower.verify()).records, kRecords);
}

TEST_F(BadBlock, IsPassedByACopyOnlyIfItAsksTo) {
  make_two_segments();
  const Stream destination = ok(engine.create(scratch / "copy"));
  const auto copy = [&](const Stream& source, bool skip_damaged) -> Result<> {
    Copier copier = SLUICE_TRY(Copier::start(
        source, destination, {.reading = {.follow = false, .skip_damaged = skip_damaged}}));
    while (!SLUICE_TRY(copier.next()).caught_up()) {
    }
    return copier.finish();
  };
  const auto cured = std::make_shared<std::atomic<bool>>(false);
  const auto follower = [&] {
    return ok(failing_at(0, ".log", cured).open(path, {.read_only = true}));
  };
  EXPECT_EQ(error_of(copy(follower(), false)).code, ErrorCode::kIo);
  ok(copy(follower(), true));

  // Resuming reads the last record that was copied, which must not begin a salvage.
  *cured = true;
  const Stream source = follower();
  ok(copy(source, false));
  *cured = false;
  EXPECT_EQ(replay(source).error.value().code, ErrorCode::kIo);
}

}  // namespace
}  // namespace sluice::test
