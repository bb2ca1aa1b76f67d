// The threads that make a load, and what they share.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

#include "perf/load.h"

namespace sluice::cli::perf {

// Threads: any, once the times are set.
struct LoadState {
  explicit LoadState(const LoadPlan& load_plan) : plan(load_plan) {}

  // Keeps the first failure, and ends the run.
  void note(const Outcome<>& outcome);
  bool ending() const;

  const LoadPlan& plan;
  Clock::time_point start;
  Clock::time_point measured_from;
  Clock::time_point end;

  std::atomic<std::uint64_t> next_sequence = 0;
  std::atomic<std::uint64_t> claimed_records = 0;  // Against the plan's limit, which it may pass.
  std::atomic<bool> halted = false;
  std::atomic<bool> all_confirmed = false;

  std::mutex mutex;  // For the rest.
  std::condition_variable thread_ended;
  std::uint64_t producers_ended = 0;
  std::optional<Failure> failure;
};

// Sends batches on a schedule that does not slip, and times each from when it was due: a stall
// counts against every batch that it holds up.
class LoadProducer {
 public:
  LoadProducer(LoadState& state, std::uint64_t number, RecordMaker maker, Producer producer)
      : state_(state), number_(number), maker_(std::move(maker)), producer_(std::move(producer)) {}

  // Returns once all that it sent is confirmed.
  Outcome<> run();
  // Exchanges an empty histogram for the confirms since the last call. Any thread may call it.
  void swap_recent(Histogram& empty);

  // These two are for after run().
  const StagedHistogram& confirms() const { return confirms_; }
  Clock::time_point last_confirm() const { return last_confirm_; }

 private:
  struct Sending {
    std::uint64_t records = 0;
    bool measured = false;
    Clock::time_point due;
    Clock::time_point sent;
  };

  void wait_for_room();
  void sleep_until(Clock::time_point time) const;
  std::optional<Sending> plan_batch(std::uint64_t batch_number);
  Outcome<> send(Batch& batch, const Sending& sending);
  void on_confirm(const Sending& sending, const Result<Receipt>& receipt);

  LoadState& state_;
  std::uint64_t number_;
  RecordMaker maker_;
  std::uint64_t sent_batches_ = 0;

  std::mutex mutex_;
  std::condition_variable confirmed_;
  std::uint64_t confirmed_batches_ = 0;
  StagedHistogram confirms_;
  Histogram recent_;
  Clock::time_point last_confirm_;

  Producer producer_;  // Last, since it waits for callbacks that use the others.
};

// Follows every partition, and times each record from when it was due to be sent.
class LoadConsumer {
 public:
  LoadConsumer(const LoadState& state, Reader reader) : state_(state), reader_(std::move(reader)) {}

  // Returns once it has caught up after the last confirm.
  Outcome<> run();

  // These three are for after run().
  const Tally& tally() const { return tally_; }
  const Histogram& deliveries() const { return deliveries_; }
  Clock::time_point last_delivery() const { return last_delivery_; }

 private:
  void take(const Slice& slice);

  const LoadState& state_;
  Reader reader_;
  Tally tally_;
  Histogram deliveries_;
  Clock::time_point last_delivery_;
};

}  // namespace sluice::cli::perf
