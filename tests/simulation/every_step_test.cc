// Short stories with a fault at each of their steps in turn. They need two faults in the right
// places, so random schedules come upon them only once in tens of thousands.
#include <gtest/gtest.h>

#include <cerrno>
#include <optional>
#include <string>
#include <vector>

#include "engine/api/states.h"
#include "tests/simulation/simulated_runtime.h"
#include "tests/support/records.h"
#include "tests/support/sanitized.h"

namespace sluice::test {
namespace {

constexpr const char* kStream = "/data/stream";
// Each decides differently what survives a power cut.
constexpr std::uint64_t kSeeds = kSanitized ? 1 : 12;

class Machine {
 public:
  explicit Machine(std::uint64_t seed) : dice_(seed) { boot(); }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() { halt(); }

  Result<> create(const StreamConfig& config = {}) {
    return keep(engine_->create(kStream, config));
  }
  Result<> open(const OpenOptions& options = {}) { return keep(engine_->open(kStream, options)); }
  const Stream& stream() const { return stream_.value(); }
  SimulatedDisk& disk() { return disk_; }

  Result<Receipt> append(std::string_view key, std::size_t body_bytes) const {
    Batch batch;
    ok(batch.add({.body = std::string(body_bytes, 'x'), .key = key}));
    return ok(stream().producer()).append(std::move(batch));
  }

  void kill() {
    halt();
    disk_.restart_after_kill();
    boot();
  }

  void cut_power() {
    halt();
    disk_.restart_after_power_cut();
    clocks_.reboot();
    boot();
  }

 private:
  Result<> keep(Result<Stream> stream) {
    stream_ = SLUICE_TRY(std::move(stream));
    return {};
  }

  void boot() {
    engine_ = engine::make_engine(std::make_unique<SimulatedRuntime>(dice_, disk_, clocks_, 1), {},
                                  1024, [] { return EngineInfo{}; });
  }

  void halt() {
    disk_.faults.calls_until_stop = 0;
    stream_.reset();
    engine_.reset();
  }

  Dice dice_;
  SimulatedClocks clocks_;
  SimulatedDisk disk_{dice_, 4096, Cheat::kNone};
  std::optional<Engine> engine_;
  std::optional<Stream> stream_;
};

// Tells `story` for step 1, 2 and so on, until it returns that it ended before that step.
template <typename Story>
void at_every_step(Story story) {
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    std::uint64_t step = 1;
    for (; !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE("seed " + std::to_string(seed) + ", step " + std::to_string(step));
      Machine machine(seed);
      if (!story(machine, step)) break;
    }
    ASSERT_GT(step, 2U);
  }
}

std::vector<std::uint64_t> offsets_in(const Stream& stream) {
  std::vector<std::uint64_t> offsets;
  for (const OwnedRecord& record : read_all(stream)) offsets.push_back(record.offset);
  return offsets;
}

TEST(EveryStep, OfACreateAfterAnInterruptedOneFailsIfItsFlushDoes) {
  for (const int error : {EIO, ENOSPC, EROFS}) {
    at_every_step([&](Machine& machine, std::uint64_t step) {
      machine.disk().make_directory("/data").value();
      machine.disk().make_directory(kStream).value();
      machine.disk().faults = {.flushes_until_failure = step - 1, .flush_error = error};
      const bool created = machine.create().has_value();
      EXPECT_EQ(created, machine.disk().faults.flushes_until_failure.has_value());
      return !created;
    });
  }
}

TEST(EveryStep, OfTheFirstAppendLeavesNothingHalfMadeOnceReopened) {
  at_every_step([](Machine& machine, std::uint64_t step) {
    ok(machine.create());
    machine.disk().faults.calls_until_stop = step;
    const bool confirmed = machine.append("key", 10).has_value();
    machine.kill();
    ok(machine.open());
    const auto names = machine.disk().list(std::string(kStream) + "/partition-0");
    for (const std::string& name : names.value_or(std::vector<std::string>())) {
      EXPECT_TRUE(name.ends_with(".log") || name.ends_with(".idx")) << name;
    }
    return !confirmed;
  });
}

// The append's flush fails, and so does that of the recovery which cuts it off again.
TEST(FailedFlushes, DoNotLetAPowerCutBringBackWhatRecoveryCutOff) {
  for (std::uint64_t seed = 1; seed <= 20 * kSeeds; ++seed) {
    Machine machine(seed);
    ok(machine.create());
    ok(machine.append("confirmed", 10));
    machine.disk().faults.failed_flush = 1000;
    EXPECT_FALSE(machine.append("failed", 10));
    machine.kill();
    ok(machine.open());
    const std::vector<std::uint64_t> seen = offsets_in(machine.stream());
    ASSERT_EQ(seen.at(0), 0U);
    machine.cut_power();
    ok(machine.open({.read_only = true}));
    ASSERT_EQ(offsets_in(machine.stream()), seen) << "seed " << seed;
  }
}

// Sealed and closed, so that no recovery follows a crash. Compaction drops offset 0 and merges
// nothing.
void make_stream_to_compact(Machine& machine) {
  ok(machine.create({.segment_bytes = 4096, .compact = true}));
  ok(machine.stream().close());
  // Held, so that the background does not compact it first.
  ok(machine.open({.hold_upkeep = true}));
  ok(machine.append("twice", 10));
  ok(machine.append("twice", 3000));
  ok(machine.append("once", 3000));
  EXPECT_FALSE(machine.stream().compact([](std::uint64_t) { return false; }));
  ok(machine.stream().close());
  ok(machine.open({.hold_upkeep = true}));
}

TEST(EveryStep, OfACompactionThatIsKilledIsNotUndoneOnceReopened) {
  at_every_step([](Machine& machine, std::uint64_t step) {
    make_stream_to_compact(machine);
    machine.disk().faults.calls_until_stop = step;
    const bool compacted = machine.stream().compact().has_value();
    machine.kill();
    ok(machine.open());
    const std::vector<std::uint64_t> seen = offsets_in(machine.stream());
    machine.cut_power();
    ok(machine.open({.read_only = true}));
    EXPECT_EQ(offsets_in(machine.stream()), seen);
    return !compacted;
  });
}

TEST(EveryStep, OfACompactionWhoseFlushFailsIsNotUndoneOnceReopenedOrRepeated) {
  for (const bool reopen : {true, false}) {
    at_every_step([&](Machine& machine, std::uint64_t step) {
      make_stream_to_compact(machine);
      machine.disk().faults.flushes_until_failure = step - 1;
      std::ignore = machine.stream().compact();
      if (machine.disk().faults.flushes_until_failure) return false;
      if (reopen) {
        ok(machine.stream().close());
        ok(machine.open());
      } else {
        ok(machine.stream().compact());
      }
      const std::vector<std::uint64_t> seen = offsets_in(machine.stream());
      machine.cut_power();
      ok(machine.open({.read_only = true}));
      EXPECT_EQ(offsets_in(machine.stream()), seen);
      return true;
    });
  }
}

TEST(EveryStep, OfARewriteAfterAnUnflushedTrimLeavesNoSilentGap) {
  at_every_step([](Machine& machine, std::uint64_t step) {
    ok(machine.create({.segment_bytes = 4096, .regroup = false}));
    for (const std::size_t body_bytes : {10, 10, 10, 4000}) ok(machine.append("key", body_bytes));
    // Stopped once it has sealed, since a roll would flush the trim.
    EXPECT_FALSE(machine.stream().compact([](std::uint64_t) { return false; }));
    machine.disk().faults.flushes_until_failure = 0;
    EXPECT_FALSE(machine.stream().trim(0, 2));
    machine.disk().faults.calls_until_stop = step;
    const bool rewritten = machine.stream().compact().has_value();
    machine.cut_power();
    ok(machine.open({.read_only = true}));
    EXPECT_EQ(offsets_in(machine.stream()).front(),
              ok(machine.stream().info()).partitions.at(0).first_offset);
    return !rewritten;
  });
}

}  // namespace
}  // namespace sluice::test
