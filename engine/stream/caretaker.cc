#include "engine/stream/caretaker.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "engine/maintain/retention.h"
#include "engine/stream/wait_for_all.h"

namespace sluice::engine {
namespace {

using Look = PartitionLog::Look;

// A record outlives its age by at most this.
io::Duration age_check_interval(io::Duration max_age) {
  return std::clamp<io::Duration>(max_age / 10, std::chrono::milliseconds(100),
                                  std::chrono::minutes(1));
}

}  // namespace

Caretaker::Caretaker(Core& core, std::shared_ptr<StreamLog> log, StreamConfig config)
    : core_(core),
      log_(std::move(log)),
      config_(std::move(config)),
      oldest_append_time_(config_.partitions, Time::min()) {}

void Caretaker::start(std::vector<std::shared_ptr<PartitionWriter>> writers) {
  writers_ = std::move(writers);
  reconfigure(config());
}

void Caretaker::stop() {
  stopping_ = true;
  const std::scoped_lock lock(step_mutex_);
  job_.reset();
}

void Caretaker::reconfigure(const StreamConfig& config) {
  std::unique_lock lock(mutex_);
  const bool regroups_now = config.regroup && !config_.regroup;
  config_ = config;
  ++limits_round_;
  if (config.max_age || config.max_bytes) check_limits_after({}, limits_round_);
  lock.unlock();
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    writers_[number]->set_segment_bytes(segment_limit_bytes(config));
    if (regroups_now) consider_rewrite(number);
  }
}

// Appends wait for this, so no rate of them can outrun it. It leaves half a segment spare, since
// the new one and a rewrite's copy come on top.
void Caretaker::on_rolled(std::uint32_t number) {
  const StreamConfig limits = config();
  const std::optional<std::uint64_t> max_bytes = limits.max_bytes.transform(
      [&](std::uint64_t bytes) { return bytes - segment_limit_bytes(limits) / 2; });
  note_failure(without_exceptions([&] { return trim_to_size(partition(number), max_bytes); }));
  consider_rewrite(number);
}

Result<> Caretaker::trim(std::uint32_t number, std::uint64_t before_offset) {
  if (number >= writers_.size()) return log_->no_such_partition(number);
  PartitionLog& log = partition(number);
  const PartitionState state = SLUICE_TRY(log.state(Look::kNot));
  if (before_offset > state.confirmed_offset) {
    return fail(ErrorCode::kInvalidArgument, "cannot trim partition " + std::to_string(number) +
                                                 " of " + log_->context().layout.directory() +
                                                 " before offset " + std::to_string(before_offset) +
                                                 ": it ends at " +
                                                 std::to_string(state.confirmed_offset));
  }
  if (before_offset > state.flushed_offset)
    SLUICE_TRY(settle_and_wait({&number, 1}, Settle::kFlush));
  const auto advance = [&]() -> Result<> {
    SLUICE_TRY(trim_partition(log, before_offset));
    return free_trimmed_blocks_if_tight(log);
  };
  SLUICE_TRY(exclusively(advance));
  const PartitionState trimmed = SLUICE_TRY(log.state(Look::kNot));
  if (trimmed.first_offset < before_offset) {
    return fail(ErrorCode::kIo, "a flush of " + log_->context().layout.partition(number) +
                                    " failed, and took back records that were to be trimmed");
  }
  // A log that is trimmed often would otherwise start a segment each time.
  constexpr std::uint64_t kWorthSealingBytes = std::uint64_t{1} << 20;
  const auto last = log.last_index();
  const bool emptied = last && trimmed.first_offset == trimmed.confirmed_offset &&
                       last->end().position - last->start().position >=
                           std::min(kWorthSealingBytes, config().segment_bytes / 2);
  return emptied ? seal_trimmed({&number, 1}) : Result<>();
}

Result<> Caretaker::apply_retention() {
  const StreamConfig limits = config();
  std::vector<std::uint32_t> numbers;
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    const PartitionState state = SLUICE_TRY(partition(number).state(Look::kNot));
    if (state.flushed_offset < state.confirmed_offset) numbers.push_back(number);
  }
  SLUICE_TRY(settle_and_wait(numbers, Settle::kFlush));
  numbers.clear();
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    const auto apply = [&]() -> Result<> {
      if (SLUICE_TRY(apply_limits(number, limits))) numbers.push_back(number);
      return free_trimmed_blocks_if_tight(partition(number));
    };
    SLUICE_TRY(exclusively(apply));
  }
  return seal_trimmed(numbers);
}

Result<std::uint64_t> Caretaker::compact(const std::function<bool(std::uint64_t)>& on_progress) {
  const std::scoped_lock one_at_a_time(compact_mutex_);
  const auto hand_job_to = [&](bool caller) {
    const std::scoped_lock lock(step_mutex_);
    job_.reset();
    job_is_callers_ = caller;
  };
  hand_job_to(/*caller=*/true);
  auto dropped = without_exceptions([&] { return seal_and_rewrite(on_progress); });
  hand_job_to(/*caller=*/false);
  return dropped;
}

Result<std::uint64_t> Caretaker::seal_and_rewrite(
    const std::function<bool(std::uint64_t)>& on_progress) {
  std::vector<std::uint32_t> unsealed;
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    const PartitionState state = SLUICE_TRY(partition(number).state(Look::kNot));
    if (state.confirmed_offset > state.segment_base) unsealed.push_back(number);
  }
  SLUICE_TRY(settle_and_wait(unsealed, Settle::kSeal));

  std::uint64_t records_dropped = 0;
  std::uint64_t done_bytes = 0;
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    SLUICE_TRY(exclusively([&] {
      job_.emplace(core_, log_, number, config(), RewriteJob::Effort::kAll);
      return Result<>();
    }));
    bool more = true;
    const auto step = [&]() -> Result<> {
      const std::uint64_t bytes_before = job_->io_bytes();
      more = SLUICE_TRY(job_->step());
      done_bytes += job_->io_bytes() - bytes_before;
      if (!more) records_dropped += job_->records_dropped();
      return {};
    };
    while (more) {
      SLUICE_TRY(exclusively(step));
      if (on_progress && !on_progress(done_bytes)) {
        return fail(ErrorCode::kClosed,
                    "the compaction of " + log_->context().layout.directory() + " was stopped");
      }
    }
    // The job passed over trimmed records, which would come back if a failure left the trim
    // unflushed.
    if (SLUICE_TRY(partition(number).state(Look::kNot)).first_offset > 0) {
      SLUICE_TRY(exclusively([&] { return trim_partition(partition(number), 0); }));
    }
  }
  return records_dropped;
}

StreamConfig Caretaker::config() const {
  const std::scoped_lock lock(mutex_);
  return config_;
}

Result<> Caretaker::exclusively(const std::function<Result<>()>& step) {
  const std::scoped_lock lock(step_mutex_);
  if (stopping_) return closed_error(log_->context().layout.directory());
  return without_exceptions(step);
}

Result<> Caretaker::settle_and_wait(std::span<const std::uint32_t> partitions, Settle how) {
  return wait_for_all(core_.runtime(), partitions.size(), [&](std::size_t each, auto on_done) {
    writers_[partitions[each]]->settle(how, std::move(on_done));
  });
}

Result<bool> Caretaker::apply_limits(std::uint32_t number, const StreamConfig& config) {
  PartitionLog& log = partition(number);
  if (const Time now = core_.runtime().now();
      config.max_age && oldest_append_time_[number] < now - *config.max_age) {
    const AgeCut cut =
        SLUICE_TRY(find_age_cut(log_, core_.read_pool(), number, now - *config.max_age));
    if (cut.offset > SLUICE_TRY(log.state(Look::kNot)).first_offset)
      SLUICE_TRY(trim_partition(log, cut.offset));
    if (cut.oldest_kept && SLUICE_TRY(log.state(Look::kNot)).first_offset >= cut.offset) {
      oldest_append_time_[number] = *cut.oldest_kept;
    }
  }
  SLUICE_TRY(trim_to_size(log, config.max_bytes));
  const PartitionState state = SLUICE_TRY(log.state(Look::kNot));
  return (config.max_age || config.max_bytes) && state.first_offset > state.segment_base;
}

// The records are hidden already, so a disk that is too full for a new segment is no failure.
Result<> Caretaker::seal_trimmed(std::span<const std::uint32_t> partitions) {
  const Result<> sealed = settle_and_wait(partitions, Settle::kSeal);
  if (!sealed && sealed.error().code != ErrorCode::kDiskFull) return sealed;
  for (const std::uint32_t number : partitions) {
    SLUICE_TRY(exclusively([&] { return trim_to_size(partition(number), std::nullopt); }));
  }
  return {};
}

void Caretaker::in_background(io::Duration delay, std::function<void(Caretaker&)> task) {
  io::Worker& maintainer = core_.runtime().maintainer();
  io::Task guarded = [weak = weak_from_this(), task = std::move(task)] {
    if (const auto self = weak.lock(); self && !self->stopping_) task(*self);
  };
  if (delay == io::Duration::zero()) {
    maintainer.post(std::move(guarded));
  } else {
    maintainer.post_after(delay, std::move(guarded));
  }
}

// A change of config starts a new round of checks, and so ends the one before.
void Caretaker::check_limits_after(io::Duration delay, std::uint64_t round) {
  in_background(delay, [round](Caretaker& self) {
    if (const std::scoped_lock lock(self.mutex_); round != self.limits_round_) return;
    const StreamConfig limits = self.config();
    for (std::uint32_t number = 0; number < self.writers_.size(); ++number) {
      self.note_failure(self.exclusively([&]() -> Result<> {
        if (SLUICE_TRY(self.apply_limits(number, limits))) {
          self.writers_[number]->settle(Settle::kSeal, [](const Result<>&) {});
        }
        return {};
      }));
    }
    if (limits.max_age) self.check_limits_after(age_check_interval(*limits.max_age), round);
  });
}

void Caretaker::consider_rewrite(std::uint32_t number) {
  const std::scoped_lock lock(mutex_);
  if (!config_.regroup && !config_.compact) return;
  to_rewrite_.insert(number);
  if (!std::exchange(rewriting_, true)) in_background({}, &Caretaker::rewrite_step);
}

// Each step is followed by the pause that its bytes are worth at the engine's rate.
void Caretaker::rewrite_step() {
  constexpr auto kWhileCallerCompacts = std::chrono::milliseconds(100);
  std::optional<io::Duration> pause = io::Duration::zero();
  note_failure(exclusively([&]() -> Result<> {
    if (job_is_callers_) {
      pause = kWhileCallerCompacts;
      return {};
    }
    if (!job_) {
      const std::scoped_lock lock(mutex_);
      rewriting_ = !to_rewrite_.empty();
      if (!rewriting_) {
        pause.reset();
        return {};
      }
      job_.emplace(core_, log_, to_rewrite_.extract(to_rewrite_.begin()).value(), config_,
                   RewriteJob::Effort::kWhereItPays);
    }
    const std::uint64_t bytes_before = job_->io_bytes();
    const Result<bool> more = without_exceptions([&] { return job_->step(); });
    pause = io::Duration(std::chrono::seconds(1)) *
            static_cast<std::int64_t>(job_->io_bytes() - bytes_before) /
            static_cast<std::int64_t>(core_.options().rewrite_bytes_per_second);
    if (!more.value_or(false)) job_.reset();
    return more ? Result<>() : std::unexpected(more.error());
  }));
  if (pause) in_background(*pause, &Caretaker::rewrite_step);
}

void Caretaker::note_failure(const Result<>& result) {
  if (result || result.error().code == ErrorCode::kClosed) return;
  log_->context().notices.add(
      "retention or a rewrite failed, and is tried again by the next roll: " +
      result.error().message);
}

}  // namespace sluice::engine
