#include "tests/simulation/edit_schedule.h"

#include <chrono>
#include <memory>
#include <optional>

#include "engine/api/states.h"
#include "tests/simulation/simulated_runtime.h"

namespace sluice::test {
namespace {

constexpr const char* kEdited = "/data/edited";

class EditSchedule {
 public:
  EditSchedule(std::uint64_t seed, Cheat cheat, EditCounts& counts)
      : dice_(seed),
        disk_(dice_, dice_.pick<std::size_t>({4096, 4096, 16384}), cheat),
        config_{.partitions = dice_.pick<std::uint32_t>({1, 1, 3}),
                .segment_bytes = dice_.pick<std::uint64_t>({4096, 30'000, 400'000}),
                .compression = dice_.pick({Compression::kNone, Compression::kLz4}),
                .regroup = dice_.percent(50),
                .compact = dice_.percent(20),
                .first_offset = dice_.pick<std::uint64_t>({0, 0, 1000})},
        editor_(dice_, config_, 40, "/backups/edited", counts) {}
  EditSchedule(const EditSchedule&) = delete;
  EditSchedule& operator=(const EditSchedule&) = delete;
  ~EditSchedule() { halt(); }

  void run() {
    boot();
    ok(engine_->create(kEdited, config_));
    for (std::uint64_t lives = dice_.between(2, 4); lives > 0; --lives) {
      live_with_faults();
      crash();
      if (dice_.percent(25)) {
        arm_faults(60);
        std::ignore = engine_->open(kEdited);
        crash();
      }
      if (dice_.percent(30)) editor_.check(ok(engine_->open(kEdited, {.read_only = true})), false);
      editor_.check(ok(engine_->open(kEdited)), /*recovered=*/true);
      if (editor_.is_in_doubt()) ok(editor_.act());
      editor_.detach();
    }
    editor_.check_backup(*engine_, "/data/restored");
  }

 private:
  void boot() {
    auto runtime = std::make_unique<SimulatedRuntime>(dice_, disk_, clocks_, dice_.between(1, 2));
    runtime_ = runtime.get();
    engine_ =
        engine::make_engine(std::move(runtime),
                            {.write_budget_bytes = dice_.pick<std::size_t>({12'000, 8 << 20}),
                             .read_budget_bytes = dice_.pick<std::size_t>({3000, 64 << 20}),
                             .cache_bytes = dice_.pick<std::size_t>({0, 1 << 20}),
                             .compaction_memory_bytes = dice_.pick<std::size_t>({0, 1 << 20}),
                             .regroup_delay = std::chrono::milliseconds(dice_.pick({1, 5000})),
                             .key_table_bytes = dice_.pick<std::size_t>({0, 1 << 20})},
                            dice_.pick<std::size_t>({4, 1024}), [] { return EngineInfo{}; });
  }

  void halt() {
    disk_.faults.calls_until_stop = 0;
    editor_.detach();
    engine_.reset();
  }

  void crash() {
    halt();
    if (dice_.percent(65)) {
      disk_.restart_after_power_cut();
      clocks_.reboot();
    } else {
      disk_.restart_after_kill();
    }
    boot();
  }

  void arm_faults(std::uint64_t max_calls) {
    Faults& faults = disk_.faults;
    faults.short_transfer = dice_.pick<std::uint64_t>({0, 100});
    faults.failed_write = dice_.pick<std::uint64_t>({0, 0, 10, 30});
    faults.failed_flush = dice_.pick<std::uint64_t>({0, 0, 10, 30});
    faults.failed_read = dice_.pick<std::uint64_t>({0, 0, 0, 10});
    faults.calls_until_stop = dice_.between(1, max_calls);
  }

  void live_with_faults() {
    {
      const Stream stream = ok(engine_->open(kEdited));
      editor_.attach(stream,
                     dice_.percent(40) ? ok(engine_->open(kEdited, {.read_only = true})) : stream);
    }
    arm_faults(dice_.pick<std::uint64_t>({300, 3000}));
    for (std::uint64_t left = dice_.between(5, 40); left > 0 && !disk_.stopped(); --left) {
      if (const Result<> done = editor_.act(); !done) {
        const ErrorCode code = done.error().code;
        require(
            code == ErrorCode::kIo || code == ErrorCode::kDiskFull || code == ErrorCode::kReadOnly,
            "an error that the disk did not cause: " + done.error().message);
      }
      if (dice_.percent(20)) runtime_->pass_time(std::chrono::milliseconds(dice_.pick({1, 300})));
      for (std::uint64_t steps = dice_.below(30); steps > 0 && runtime_->step();) --steps;
    }
  }

  Dice dice_;
  SimulatedDisk disk_;
  SimulatedClocks clocks_;
  const StreamConfig config_;
  SimulatedRuntime* runtime_ = nullptr;
  std::optional<Engine> engine_;
  Editor editor_;
};

}  // namespace

void run_edit_schedule(std::uint64_t seed, Cheat cheat, EditCounts& counts) {
  EditSchedule(seed, cheat, counts).run();
}

}  // namespace sluice::test
