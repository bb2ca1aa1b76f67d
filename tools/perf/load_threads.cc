#include "perf/load_threads.h"

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

#include "common/stop.h"

namespace sluice::cli::perf {
namespace {

// How soon a thread that waits notices that the run has ended.
constexpr std::chrono::milliseconds kLongestWait{50};
// How long after the end a producer that is behind its schedule goes on catching up.
constexpr std::chrono::seconds kLongestOverrun{1};

// Of the partition that took longest.
StagesUs stages_of(const Receipt& receipt, Nanoseconds until_sent, Nanoseconds until_confirmed) {
  const auto total = [](const ConfirmTimes& times) {
    return times.queue + times.encode + times.write + times.flush;
  };
  ConfirmTimes slowest{};
  for (const PartitionReceipt& partition : receipt.partitions) {
    if (total(partition.times) > total(slowest)) slowest = partition.times;
  }
  const auto us = [](Nanoseconds time) { return std::max(0.0, in_seconds(time) * 1e6); };
  return {us(until_sent),    us(slowest.queue), us(slowest.encode),
          us(slowest.write), us(slowest.flush), us(until_confirmed - until_sent - total(slowest))};
}

}  // namespace

void LoadState::note(const Outcome<>& outcome) {
  if (outcome) return;
  const std::scoped_lock lock(mutex);
  if (!failure) failure = outcome.error();
  halted = true;
}

bool LoadState::ending() const { return halted || stop_requested(); }

Outcome<> LoadProducer::run() {
  // By default the kernel may wake a sleeper 50 µs late, which would count as latency.
  ::prctl(PR_SET_TIMERSLACK, 1UL);
  Batch batch;
  for (; !state_.ending(); ++sent_batches_) {
    wait_for_room();
    std::optional<Sending> sending = plan_batch(sent_batches_ * state_.plan.producers + number_);
    if (!sending) break;
    const Stamp first{state_.next_sequence.fetch_add(sending->records),
                      sending->due.time_since_epoch().count()};
    SLUICE_TRY(maker_.fill(batch, first, sending->records));
    if (state_.plan.rate) sleep_until(sending->due);
    sending->sent = Clock::now();
    // After a stop it goes early, so that the stream has no gap in its sequence.
    if (sending->sent < sending->due) sending->measured = false;
    SLUICE_TRY(send(batch, *sending));
  }
  return producer_.wait();
}

void LoadProducer::swap_recent(Histogram& empty) {
  const std::scoped_lock lock(mutex_);
  std::swap(recent_, empty);
}

void LoadProducer::wait_for_room() {
  if (!state_.plan.batches_in_flight) return;
  std::unique_lock lock(mutex_);
  confirmed_.wait(
      lock, [&] { return sent_batches_ - confirmed_batches_ < *state_.plan.batches_in_flight; });
}

void LoadProducer::sleep_until(Clock::time_point time) const {
  for (auto now = Clock::now(); now < time && !state_.ending(); now = Clock::now()) {
    std::this_thread::sleep_for(std::min<Nanoseconds>(time - now, kLongestWait));
  }
}

std::optional<LoadProducer::Sending> LoadProducer::plan_batch(std::uint64_t batch_number) {
  const LoadPlan& plan = state_.plan;
  if (plan.warmup_records && state_.next_sequence >= *plan.warmup_records) {
    sleep_until(state_.measured_from);
  }
  const Clock::time_point now = Clock::now();
  Sending sending{.records = plan.batch_records, .due = now};
  if (plan.rate) {
    // A batch is due when its last record is.
    std::uint64_t due_records = (batch_number + 1) * plan.batch_records;
    if (plan.records && plan.warmup == Nanoseconds(0)) {
      due_records = std::min(due_records, *plan.records);
    }
    sending.due = state_.start + Nanoseconds(static_cast<Nanoseconds::rep>(
                                     __uint128_t{due_records} * std::nano::den / *plan.rate));
  }
  if (sending.due > state_.end || now - kLongestOverrun > state_.end) return std::nullopt;
  sending.measured = std::max(sending.due, now) >= state_.measured_from;
  if (sending.measured && plan.records) {
    const std::uint64_t claimed = state_.claimed_records.fetch_add(plan.batch_records);
    if (claimed >= *plan.records) return std::nullopt;
    sending.records = std::min(plan.batch_records, *plan.records - claimed);
  }
  return sending;
}

Outcome<> LoadProducer::send(Batch& batch, const Sending& sending) {
  if (state_.plan.blocking) {
    on_confirm(sending, producer_.append(std::move(batch)));
    return {};
  }
  return producer_.append(std::move(batch), [this, sending](const Result<Receipt>& receipt) {
    on_confirm(sending, receipt);
  });
}

void LoadProducer::on_confirm(const Sending& sending, const Result<Receipt>& receipt) {
  const Clock::time_point now = Clock::now();
  if (!receipt) {
    state_.note(std::unexpected(receipt.error()));
  } else if (receipt->stored() != sending.records) {
    state_.note(
        fail("a batch of {} records was confirmed as {}", sending.records, receipt->stored()));
  }
  {
    const std::scoped_lock lock(mutex_);
    ++confirmed_batches_;
    recent_.add(now - sending.due, sending.records);
    if (receipt && sending.measured) {
      confirms_.add(now - sending.due,
                    stages_of(*receipt, sending.sent - sending.due, now - sending.due),
                    sending.records);
      last_confirm_ = now;
    }
  }
  confirmed_.notify_one();
}

Outcome<> LoadConsumer::run() {
  while (!state_.halted) {
    const bool all_confirmed = state_.all_confirmed;
    const Slice slice = SLUICE_TRY(all_confirmed ? reader_.next() : reader_.next(kLongestWait));
    if (all_confirmed && slice.caught_up()) break;
    if (!slice.empty()) take(slice);
  }
  return {};
}

void LoadConsumer::take(const Slice& slice) {
  last_delivery_ = Clock::now();
  // The records of a batch share their time, and are counted together.
  Clock::rep due_ns = 0;
  std::uint64_t uncounted = 0;
  const auto count = [&] {
    const Clock::time_point due{Nanoseconds(due_ns)};
    if (uncounted > 0 && last_delivery_ >= std::max(due, state_.measured_from)) {
      deliveries_.add(last_delivery_ - due, uncounted);
    }
    uncounted = 0;
  };
  for (const RecordView& record : slice) {
    const Stamp stamp = Stamp::of(record.body());
    tally_.add(stamp.sequence, record.body().size());
    if (stamp.due_ns != due_ns) count();
    due_ns = stamp.due_ns;
    ++uncounted;
  }
  count();
}

}  // namespace sluice::cli::perf
