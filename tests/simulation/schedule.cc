#include "tests/simulation/schedule.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/api/states.h"
#include "tests/simulation/ledger.h"
#include "tests/simulation/simulated_runtime.h"
#include "tests/simulation/witness.h"

namespace sluice::test {
namespace {

using std::chrono::milliseconds;

constexpr const char* kDirectory = "/data/stream";
constexpr std::array<std::string_view, 3> kProducerNames = {
    "", "first",
    // Too long for the smallest segments to start with, so it goes to the producers file.
    "the second has a name that is so long that, with its mark, it takes more than the share of "
    "a small segment which marks may take"};
constexpr milliseconds kFlushInterval{200};

StreamConfig invent_config(Dice& dice) {
  StreamConfig config{
      .partitions = dice.pick<std::uint32_t>({1, 1, 2, 3}),
      .durability = dice.percent(65) ? Durability::kSync : Durability::kWritten,
      .segment_bytes =
          dice.percent(3) ? 5 << 20 : dice.pick<std::uint64_t>({4096, 30'000, 400'000}),
      .compression = dice.pick({Compression::kNone, Compression::kNone, Compression::kNone,
                                Compression::kNone, Compression::kLz4, Compression::kZstd}),
      .regroup = dice.percent(50),
      .compact = dice.percent(20),
      .tombstone_grace = std::chrono::hours(dice.pick({0, 24}))};
  if (dice.percent(8)) config.max_age = milliseconds(dice.between(1, 2000));
  if (dice.percent(8)) config.max_age = Ledger::kLongerThanAnySchedule;
  if (dice.percent(8)) config.max_bytes = dice.between(20'000, 200'000);
  return config;
}

class Schedule {
 public:
  Schedule(std::uint64_t seed, Cheat cheat, Coverage& coverage)
      : dice_(seed),
        coverage_(coverage),
        disk_(dice_, dice_.pick<std::size_t>({4096, 4096, 16384}), cheat),
        config_(invent_config(dice_)),
        ledger_(config_),
        witness_(config_),
        upkeep_percent_(dice_.pick<std::uint64_t>({0, 8})) {}

  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;
  ~Schedule() { stop_engine(); }

  std::uint64_t run() {
    for (std::uint64_t lives = dice_.between(2, 5); lives > 0; --lives) {
      live_with_faults();
      if (created_ && dice_.percent(30)) check_read_only();
      if (dice_.percent(40)) check_recovered(/*finish=*/false);
    }
    check_recovered(/*finish=*/true);
    coverage_.overlapping_writes += disk_.overlapping_writes;
    return dice_.any();
  }

 private:
  struct Sender {
    std::optional<Producer> producer;
    std::vector<std::size_t> batches;
    std::size_t next = 0;  // A named producer sends again from here.
    std::size_t sent = 0;
    std::size_t answered = 0;
    bool failed = false;
    bool compares = false;
  };

  void start_engine() {
    auto runtime = std::make_unique<SimulatedRuntime>(dice_, disk_, clocks_, dice_.between(1, 2));
    runtime_ = runtime.get();
    engine_ = engine::make_engine(
        std::move(runtime),
        {.write_budget_bytes = dice_.pick<std::size_t>({2000, 12'000, 8 << 20}),
         .cache_bytes = dice_.pick<std::size_t>({0, 1 << 20}),
         .flush_interval = kFlushInterval,
         .rewrite_bytes_per_second = dice_.pick<std::uint64_t>({1 << 20, std::uint64_t{1} << 60}),
         .compaction_memory_bytes = dice_.pick<std::size_t>({0, 1 << 20}),
         .regroup_delay = milliseconds(dice_.pick({1, 300, 5000}))},
        dice_.pick<std::size_t>({4, 1024}), [] { return EngineInfo{}; });
  }

  void stop_engine() {
    witness_.detach();
    for (Sender& sender : senders_) sender.producer.reset();
    if (stream_) count_notices();
    stream_.reset();
    engine_.reset();
  }

  void count_notices() {
    for (const std::string& notice : stream_->notices()) {
      if (notice.contains("torn tail")) ++coverage_.torn_tails;
    }
  }

  Result<> open_stream() {
    Result<Stream> stream = engine_->open(kDirectory);
    if (!stream && stream.error().code == ErrorCode::kNotFound && !created_) {
      stream = engine_->create(kDirectory, config_);
    }
    if (!stream) return std::unexpected(stream.error());
    created_ = true;
    stream_ = std::move(*stream);
    return {};
  }

  void require_disk_fault(const Error& error) const {
    require(error.code == ErrorCode::kIo || error.code == ErrorCode::kDiskFull ||
                error.code == ErrorCode::kReadOnly || error.code == ErrorCode::kProducerFailed ||
                (error.code == ErrorCode::kDamaged && witness_.lenient),
            "an error that the disk did not cause: " + error.message);
  }

  void live_with_faults() {
    Faults& faults = disk_.faults;
    faults.short_transfer = dice_.pick<std::uint64_t>({0, 100});
    faults.failed_write = dice_.pick<std::uint64_t>({0, 0, 10, 60});
    faults.failed_flush = dice_.pick<std::uint64_t>({0, 0, 10, 60});
    faults.failed_read = dice_.pick<std::uint64_t>({0, 0, 0, 10});
    faults.calls_until_stop = dice_.between(1, dice_.pick<std::uint64_t>({60, 300, 1500}));
    witness_.lenient = config_.durability == Durability::kWritten && faults.failed_flush > 0;

    start_engine();
    if (const Result<> opened = open_stream(); !opened) {
      require_disk_fault(opened.error());
    } else if (!disk_.stopped()) {
      work();
    }
    if (disk_.stopped() && !stream_) ++coverage_.stops_while_opening;
    if (stream_ && dice_.percent(25) && stream_->close()) ledger_.note_flushed(disk_.losses());

    faults.calls_until_stop = 0;
    stop_engine();
    require(broken_promise_.empty(), broken_promise_);
    witness_.lenient = false;
    if (dice_.percent(65)) {
      ++coverage_.power_cuts;
      cut_power();
    } else {
      ++coverage_.kills;
      disk_.restart_after_kill();
    }
  }

  // After a reboot nothing can tell a clock that is ahead from a long time without power.
  void cut_power() {
    disk_.restart_after_power_cut();
    clocks_.wall -= std::exchange(clock_error_, {});
    clocks_.reboot();
  }

  void step_clock() {
    ++coverage_.clock_steps;
    if (dice_.percent(50)) {
      clocks_.wall -= milliseconds(dice_.below(5000));
    } else if (clock_error_ != io::Duration::zero()) {
      clocks_.wall -= std::exchange(clock_error_, {});
    } else {
      clock_error_ = std::chrono::hours(dice_.pick({3, 9000}));
      clocks_.wall += clock_error_;
      ledger_.note_clock_set_ahead();
    }
  }

  void work() {
    std::optional<Stream> observer;
    if (dice_.percent(30)) {
      if (Result<Stream> opened = engine_->open(kDirectory, {.read_only = true}))
        observer = *opened;
    }
    witness_.attach(observer.value_or(*stream_));
    for (std::uint64_t left = dice_.between(5, 60); left > 0 && !disk_.stopped(); --left) {
      const std::uint64_t choice = dice_.below(100);
      if (dice_.percent(upkeep_percent_)) {
        ask_for_upkeep();
      } else if (choice < 5) {
        send_burst();
      } else if (choice < 45) {
        send(dice_.below(senders_.size()), /*may_invent=*/true);
      } else if (choice < 75) {
        for (std::uint64_t steps = dice_.below(40); steps > 0 && runtime_->step();) --steps;
      } else if (choice < 85) {
        while (witness_.read_one(coverage_) && dice_.percent(70)) {
        }
      } else if (choice < 91) {
        runtime_->pass_time(milliseconds(dice_.pick({1, 1, 300})));
      } else if (choice < 93) {
        send_old_ids(dice_.between(1, senders_.size() - 1));
      } else if (choice < 96) {
        step_clock();
      } else {
        go_idle();
      }
    }
  }

  // Batches that arrive while those before them are being written.
  void send_burst() {
    for (std::uint64_t left = dice_.between(3, 10); left > 0; --left) {
      send(dice_.below(senders_.size()), /*may_invent=*/true);
      while (dice_.percent(60) && runtime_->step()) {
      }
    }
  }

  void ask_for_upkeep() {
    // These take many calls to the disk, so aim some stops at them.
    if (dice_.percent(30)) disk_.faults.calls_until_stop = dice_.between(1, 150);
    const std::uint64_t choice = dice_.below(10);
    Result<> outcome;
    if (choice < 5) {
      outcome = compact();
    } else {
      outcome = choice < 8 ? trim() : stream_->apply_retention();
    }
    if (disk_.stopped()) ++coverage_.stops_in_upkeep;
    if (!outcome) require_disk_fault(outcome.error());
  }

  Result<> compact() {
    const std::uint64_t losses = disk_.losses();
    const std::vector<std::size_t> superseded = ledger_.superseded(losses);
    // Appends and a reader go on between its steps.
    const auto meanwhile = [&](std::uint64_t) {
      if (dice_.percent(10)) send(dice_.below(senders_.size()), /*may_invent=*/true);
      try {
        if (dice_.percent(20)) witness_.read_one(coverage_);
      } catch (const std::runtime_error& error) {
        broken_promise_ = error.what();
      }
      while (dice_.percent(60) && runtime_->step()) {
      }
      return true;
    };
    coverage_.records_dropped += SLUICE_TRY(stream_->compact(meanwhile));
    ++coverage_.compactions;
    if (losses == disk_.losses()) ledger_.note_dropped(superseded);
    return {};
  }

  Result<> trim() {
    const StreamInfo info = SLUICE_TRY(stream_->info());
    const PartitionInfo& partition = info.partitions[dice_.below(info.partitions.size())];
    const std::uint64_t offset =
        dice_.percent(25) ? partition.next_offset : dice_.below(partition.next_offset + 1);
    ledger_.note_trim(partition.partition, offset, /*succeeded=*/false);
    SLUICE_TRY(stream_->trim(partition.partition, offset));
    ledger_.note_trim(partition.partition, offset, /*succeeded=*/true);
    ++coverage_.trims;
    return {};
  }

  // Within the flush interval, what was confirmed is flushed, or a flush or a write has failed.
  void go_idle() {
    for (int round = 0; round < 2; ++round) {
      while (runtime_->step()) {
      }
      runtime_->pass_time(kFlushInterval);
    }
    const Faults& faults = disk_.faults;
    if (!disk_.stopped() && faults.failed_write == 0 && faults.failed_flush == 0 &&
        faults.failed_read == 0) {
      ledger_.note_flushed(disk_.losses());
    }
  }

  // False if there was nothing to send.
  bool send(std::size_t number, bool may_invent) {
    Sender& sender = senders_[number];
    const bool named = !kProducerNames[number].empty();
    if (named && sender.failed) sender.producer.reset();
    if (!sender.producer) {
      const bool compares = dice_.percent(50);
      sender.producer = ok(stream_->producer({.name = std::string(kProducerNames[number]),
                                              .compare_duplicates = compares,
                                              .refusals_in_receipt = true}));
      sender.compares = compares;
      sender.failed = false;
      const auto doubted = std::ranges::find_if(sender.batches, [&](std::size_t batch) {
        return ledger_.in_doubt(batch, disk_.losses());
      });
      sender.next = doubted - sender.batches.begin();
      sender.next -= std::min(sender.next, dice_.below(3));
    }
    if (!named) sender.next = sender.batches.size();
    if (sender.next == sender.batches.size()) {
      if (!may_invent) return false;
      sender.batches.push_back(ledger_.invent_batch(dice_, number, named));
    }

    const std::size_t batch = sender.batches[sender.next++];
    ledger_.note_sent(batch, disk_.losses());
    const Result<> accepted = sender.producer->append(
        ledger_.build(batch),
        [this, &sender, batch, turn = sender.sent](const Result<Receipt>& receipt) {
          try {
            require(turn == sender.answered++, "a producer's callbacks come out of order");
            on_answer(sender, batch, receipt);
          } catch (const std::runtime_error& error) {
            broken_promise_ = error.what();
          }
        });
    if (accepted) {
      ++sender.sent;
    } else {
      on_answer(sender, batch, std::unexpected(accepted.error()));
    }
    return true;
  }

  // Ids from below the producer's last, some that it stored and some that it never used.
  void send_old_ids(std::size_t number) {
    Sender& sender = senders_[number];
    if (!sender.producer || sender.failed) return;
    const std::vector<Ledger::Probe> probes = ledger_.invent_probes(dice_, number);
    const auto on_confirm = [this, &sender, probes](const Result<Receipt>& receipt) {
      try {
        if (receipt) {
          coverage_.refusals += ledger_.check_probes(probes, *receipt, sender.compares);
        } else {
          sender.failed = true;
          require_disk_fault(receipt.error());
        }
      } catch (const std::runtime_error& error) {
        broken_promise_ = error.what();
      }
    };
    if (const Result<> accepted = sender.producer->append(ledger_.build(probes), on_confirm);
        !accepted) {
      on_confirm(std::unexpected(accepted.error()));
    }
  }

  void on_answer(Sender& sender, std::size_t batch, const Result<Receipt>& receipt) {
    if (!receipt) {
      ++coverage_.failed_appends;
      sender.failed = true;
      require_disk_fault(receipt.error());
      return;
    }
    ++coverage_.confirms;
    coverage_.duplicates += receipt->duplicates();
    ledger_.note_receipt(batch, *receipt);
  }

  void check_contents(const Stream& stream, bool settled) {
    const std::vector<OwnedRecord> records = read_all(stream);
    const StreamInfo info = ok(stream.info());
    ledger_.check(records, info, disk_.losses(), settled);

    check_pruned_reads(stream, records);
    if (settled || dice_.percent(50)) {
      witness_.attach(stream);
      while (witness_.read_one(coverage_)) {
      }
      witness_.check(records, info, settled);
    }
    const Verification verification = ok(stream.verify());
    require(verification.damage.empty() && verification.records == records.size(),
            "verify disagrees with a read");
  }

  // Whatever a crash has left of the index, it may hide no record.
  void check_pruned_reads(const Stream& stream, const std::vector<OwnedRecord>& records) {
    const auto check = [&](const Filter& filter, const auto& matches, const std::string& what) {
      std::vector<OwnedRecord> expected;
      std::ranges::copy_if(records, std::back_inserter(expected), matches);
      require(read_all(stream, {.filter = filter}) == expected,
              "a read by " + what + " differs from the full one");
    };
    const std::string tag =
        dice_.percent(50) ? "tag 1" : "field:" + std::to_string(dice_.below(40));
    check(
        {.any_tag = {tag}},
        [&](const OwnedRecord& record) { return std::ranges::count(record.tags, tag) > 0; }, tag);
    const std::string key = "key " + std::to_string(dice_.below(12));
    check({.keys = {key}}, [&](const OwnedRecord& record) { return record.key == key; }, key);
  }

  void check_read_only() {
    start_engine();
    check_contents(ok(engine_->open(kDirectory, {.read_only = true})), /*settled=*/false);
    stop_engine();
  }

  // With no faults, a writer opens, has all that was promised, and takes appends again.
  void check_recovered(bool finish) {
    start_engine();
    ok(open_stream());
    check_contents(*stream_, /*settled=*/true);
    if (finish) {
      for (std::size_t number = 0; number < senders_.size(); ++number) {
        while (send(number, /*may_invent=*/false)) {
        }
        send(number, /*may_invent=*/true);
        ok(senders_[number].producer->wait());
        require(!senders_[number].failed, "an append failed on a sound disk");
      }
      if (upkeep_percent_ > 0 && dice_.percent(50)) ok(compact());
      send_old_ids(dice_.between(1, senders_.size() - 1));
      ok(stream_->close());
      ledger_.note_flushed(disk_.losses());
      check_files(ok(stream_->info()));
    }
    for (const std::string& notice : stream_->notices())
      require(!notice.contains("failed"), notice);
    stop_engine();
    require(broken_promise_.empty(), broken_promise_);
    if (!finish) return;
    cut_power();
    check_read_only();
  }

  void check_files(const StreamInfo& info) {
    std::uint64_t segments = 0;
    const auto names = disk_.list(kDirectory).value();
    for (const std::string& name : names) {
      if (name == "config" || name == "state" || name == "lock") continue;
      require(name.starts_with("partition-"), name + " is left behind");
      const auto files = disk_.list(std::string(kDirectory) + '/' + name).value();
      for (const std::string& file : files) {
        if (file == "producers") continue;
        const std::string log = file.substr(0, file.find('.')) + ".log";
        require(file == log || (file.ends_with(".idx") && std::ranges::count(files, log) == 1),
                file + " is left behind");
        if (file == log) ++segments;
      }
    }
    coverage_.segments += segments;
    for (const PartitionInfo& partition : info.partitions) segments -= partition.segments;
    require(segments == 0, "a segment that is not in use is left behind");
  }

  Dice dice_;
  Coverage& coverage_;
  SimulatedDisk disk_;
  SimulatedClocks clocks_;
  io::Duration clock_error_{};  // How far the wall clock has been set ahead.
  const StreamConfig config_;
  Ledger ledger_;
  bool created_ = false;
  std::string broken_promise_;  // Noticed in a callback, which may not throw.

  SimulatedRuntime* runtime_ = nullptr;
  std::optional<Engine> engine_;
  std::optional<Stream> stream_;
  std::array<Sender, kProducerNames.size()> senders_;
  Witness witness_;
  const std::uint64_t upkeep_percent_;
};

}  // namespace

std::uint64_t run_schedule(std::uint64_t seed, Cheat cheat, Coverage& coverage) {
  return Schedule(seed, cheat, coverage).run();
}

}  // namespace sluice::test
