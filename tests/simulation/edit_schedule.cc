#include "tests/simulation/edit_schedule.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>

#include "engine/api/states.h"
#include "tests/simulation/simulated_runtime.h"

namespace sluice::test {
namespace {

constexpr const char* kEdited = "/data/edited";
constexpr const char* kFromArchive = "/data/from-archive";
constexpr const char* kArchiveUrl = "simulated://bucket";

class EditSchedule {
 public:
  EditSchedule(std::uint64_t seed, Cheat cheat, EditCounts& counts,
               ArchiveCounts* archive_counts = nullptr)
      : dice_(seed),
        disk_(dice_, dice_.pick<std::size_t>({4096, 4096, 16384}), cheat),
        config_{.partitions = dice_.pick<std::uint32_t>({1, 1, 3}),
                .segment_bytes = dice_.pick<std::uint64_t>({4096, 30'000, 400'000}),
                .compression = dice_.pick({Compression::kNone, Compression::kLz4}),
                .regroup = dice_.percent(50),
                .compact = dice_.percent(20) && archive_counts == nullptr,
                .first_offset = dice_.pick<std::uint64_t>({0, 0, 1000})},
        editor_(dice_, config_, 40, "/backups/edited", counts),
        archive_counts_(archive_counts) {
    if (archive_counts == nullptr) return;
    store_ = std::make_shared<SimulatedStore>(dice_, disk_, archive_counts->store);
    config_.archive = kArchiveUrl;
    config_.archive_delay = std::chrono::milliseconds(dice_.pick({200, 3'600'000}));
    if (dice_.percent(60)) config_.local_max_bytes = dice_.pick<std::uint64_t>({16'384, 60'000});
    if (dice_.percent(60)) config_.local_max_age = std::chrono::milliseconds(dice_.pick({1, 500}));
  }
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
      if (store_) check_after_crash();
      if (dice_.percent(30)) editor_.check(ok(engine_->open(kEdited, {.read_only = true})), false);
      editor_.check(ok(engine_->open(kEdited)), /*recovered=*/true);
      if (editor_.is_in_doubt()) ok(editor_.act());
      editor_.detach();
    }
    editor_.check_backup(*engine_, "/data/restored");
    if (store_) check_archive_at_end();
  }

 private:
  std::size_t count_files(std::string_view suffix) {
    std::size_t count = 0;
    for (std::uint32_t partition = 0; partition < config_.partitions; ++partition) {
      const auto names =
          disk_.list(std::string(kEdited) + "/partition-" + std::to_string(partition));
      count += std::ranges::count_if(names.value_or(std::vector<std::string>()),
                                     [&](const auto& name) { return name.ends_with(suffix); });
    }
    return count;
  }

  // Wherever it was cut short, the archive alone must give a whole stream.
  void check_after_crash() {
    archive_counts_->crashes_after_evictions += count_files(".stub") > count_files(".log") ? 1 : 0;
    if (store_->count("copies/") == 0 || dice_.percent(50)) return;
    require(ok(engine_->restore_archive(kArchiveUrl, kFromArchive)).damaged_records == 0,
            "a catalog lists an object that has gone");
    const Verification found = ok(ok(engine_->open(kFromArchive, {.read_only = true})).verify());
    require(found.damage.empty(), "what is archived is damaged");
    for (const std::string& warning : found.warnings) require(false, warning);
    ok(engine_->remove(kFromArchive));
    ++archive_counts_->archive_restores;
  }

  void check_archive_at_end() {
    store_->settle();
    if (disk_.list("/data/restored")) ok(engine_->remove("/data/restored"));
    {
      const Stream stream = ok(engine_->open(kEdited, {.hold_upkeep = true}));
      ok(stream.archive());
      require(store_->count("segments/") == count_files(".stub") && store_->count("copies/") == 1 &&
                  !store_->has_unfinished(),
              "an object has leaked");
    }
    ok(engine_->restore_archive(kArchiveUrl, kFromArchive));
    // The copy must not need the stream that it came from.
    ok(engine_->remove(kEdited));
    editor_.check_copy(ok(engine_->open(kFromArchive, {.hold_upkeep = true})));
    ok(engine_->remove(kFromArchive));
    require(store_->count("") == 0 && !store_->has_unfinished(), "a deleted stream has objects");
  }

  void boot() {
    auto runtime = std::make_unique<SimulatedRuntime>(dice_, disk_, clocks_, dice_.between(1, 2));
    runtime_ = runtime.get();
    engine_ = engine::make_engine(
        std::move(runtime),
        {.write_budget_bytes = dice_.pick<std::size_t>({12'000, 8 << 20}),
         .read_budget_bytes = dice_.pick<std::size_t>({3000, 64 << 20}),
         .cache_bytes = dice_.pick<std::size_t>({0, 1 << 20}),
         .compaction_memory_bytes = dice_.pick<std::size_t>({0, 1 << 20}),
         .regroup_delay = std::chrono::milliseconds(dice_.pick({1, 5000})),
         .key_table_bytes = dice_.pick<std::size_t>({0, 1 << 20}),
         .open_store = [this](std::string_view) { return store_; },
         .archive_cache_bytes = store_ ? dice_.pick<std::size_t>({0, 20'000, 64 << 20}) : 0},
        dice_.pick<std::size_t>({4, 1024}), [] { return EngineInfo{}; });
  }

  void halt() {
    disk_.faults.calls_until_stop = 0;
    editor_.detach();
    engine_.reset();
    if (!store_) return;
    store_->failure_percent = 0;
    store_->cuts_objects_short = false;
    store_->stall(0);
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
    if (!store_) return;
    store_->failure_percent = dice_.pick<std::uint64_t>({0, 2, 15});
    store_->cuts_objects_short = dice_.percent(10);
  }

  Result<> act() {
    if (!store_) return editor_.act();
    if (dice_.percent(3)) store_->stall(dice_.between(1, 30));
    if (editor_.is_in_doubt() || dice_.percent(88)) return editor_.act();
    SLUICE_TRY(editor_.stream().archive({.seal = dice_.percent(70)}));
    return {};
  }

  void live_with_faults() {
    {
      const Stream stream = ok(engine_->open(kEdited));
      editor_.attach(stream,
                     dice_.percent(40) ? ok(engine_->open(kEdited, {.read_only = true})) : stream);
    }
    arm_faults(dice_.pick<std::uint64_t>({300, 3000}) * (store_ ? 3 : 1));
    for (std::uint64_t left = dice_.between(5, 40); left > 0 && !disk_.stopped(); --left) {
      if (const Result<> done = act(); !done) {
        const ErrorCode code = done.error().code;
        require(code == ErrorCode::kIo || code == ErrorCode::kDiskFull ||
                    code == ErrorCode::kReadOnly || (store_ && code == ErrorCode::kUnavailable),
                "an error that the disk did not cause: " + done.error().message);
      }
      if (dice_.percent(20)) runtime_->pass_time(std::chrono::milliseconds(dice_.pick({1, 300})));
      for (std::uint64_t steps = dice_.below(30); steps > 0 && runtime_->step();) --steps;
    }
  }

  Dice dice_;
  SimulatedDisk disk_;
  SimulatedClocks clocks_;
  StreamConfig config_;
  std::shared_ptr<SimulatedStore> store_;  // Null if it has no archive.
  SimulatedRuntime* runtime_ = nullptr;
  std::optional<Engine> engine_;
  Editor editor_;
  ArchiveCounts* const archive_counts_;
};

}  // namespace

void run_edit_schedule(std::uint64_t seed, Cheat cheat, EditCounts& counts) {
  EditSchedule(seed, cheat, counts).run();
}

void run_archive_schedule(std::uint64_t seed, Cheat cheat, ArchiveCounts& counts) {
  EditSchedule(seed, cheat, counts, &counts).run();
}

}  // namespace sluice::test
