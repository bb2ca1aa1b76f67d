#include "engine/stream/caretaker.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "engine/maintain/merge_policy.h"
#include "engine/maintain/retention.h"
#include "engine/stream/wait_for_all.h"

namespace sluice::engine {
namespace {

// Long enough to open a stream and alter it.
constexpr auto kWaitForUse = std::chrono::seconds(3);

// For each new byte, a compaction reads it twice and writes it once, and reads and writes at most
// one old byte. One more than that lets it catch up.
constexpr std::uint64_t kCompactionBytesPerNewByte = 6;

// A record outlives its age by at most this.
io::Duration age_check_interval(io::Duration max_age) {
  return std::clamp<io::Duration>(max_age / 10, std::chrono::milliseconds(100),
                                  std::chrono::minutes(1));
}

}  // namespace

Caretaker::Caretaker(Core& core, std::shared_ptr<StreamLog> log, StreamConfig config)
    : core_(core),
      log_(std::move(log)),
      archiver_(std::make_shared<Archiver>(log_, config, core.options().upload_bytes_per_second)),
      config_(std::move(config)),
      is_to_rewrite_(config_.partitions),
      oldest_age_ns_(config_.partitions, index::kEarliestNs) {}

void Caretaker::start(std::vector<std::shared_ptr<PartitionWriter>> writers, bool hold) {
  writers_ = std::move(writers);
  const std::scoped_lock lock(mutex_);
  if (!hold) wait_for_use();
}

void Caretaker::wait_for_use() {
  background_ = Background::kWaitingForUse;
  in_background({}, [](Caretaker& self) { self.in_background(kWaitForUse, &Caretaker::note_use); });
}

void Caretaker::note_use() {
  const std::scoped_lock lock(mutex_);
  if (background_ != Background::kWaitingForUse) return;
  background_ = Background::kRunning;
  archiver_->start();
  start_checking_limits();
  start_rewriting();
}

void Caretaker::stop() {
  stopping_ = true;
  archiver_->stop();
  const std::scoped_lock lock(step_mutex_);
  job_.reset();
}

// Between two steps, so that none which comes later applies the old config.
void Caretaker::reconfigure(const StreamConfig& config) {
  const std::scoped_lock step_lock(step_mutex_);
  std::unique_lock lock(mutex_);
  const bool redo_rewrites = (config.regroup && !config_.regroup) ||
                             (config.compact && config.tombstone_grace != config_.tombstone_grace);
  if (redo_rewrites && !job_is_callers_) job_.reset();
  config_ = config;
  archiver_->reconfigure(config);
  if (background_ == Background::kHeld) wait_for_use();
  if (background_ == Background::kRunning) start_checking_limits();
  lock.unlock();
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    writers_[number]->reconfigure(config);
    if (redo_rewrites) consider_rewrite(number);
  }
}

// Appends wait for this once they have filled a quarter of the new segment, so no rate of them can
// outrun it. It leaves half a segment spare, since the new one and a rewrite's copy come on top.
void Caretaker::on_rolled(std::uint32_t number) {
  PartitionLog& log = partition(number);
  const Snapshot snapshot = *log.known_snapshot();
  const std::uint64_t bytes_to_compact = log.stream()->is_compacted && !snapshot.sealed().empty()
                                             ? snapshot.sealed().back()->files_bytes()
                                             : 0;
  std::optional<std::uint64_t> max_bytes;
  {
    const std::scoped_lock lock(mutex_);
    unpaced_bytes_ += kCompactionBytesPerNewByte * bytes_to_compact;
    if (config_.max_bytes && background_ != Background::kHeld) {
      max_bytes = *config_.max_bytes - segment_limit_bytes(config_) / 2;
    }
  }
  note_failure(
      without_exceptions([&] { return trim_to_size(log, max_bytes, Counted::kSealedSegments); }));
  keep_up_with_appends(number, snapshot);
  consider_rewrite(number);
}

bool Caretaker::seal_if_it_pays(std::uint32_t number) {
  const std::optional<Snapshot> snapshot = partition(number).known_snapshot();
  const std::scoped_lock lock(mutex_);
  if (stopping_ || background_ != Background::kRunning || !snapshot || !snapshot->last_index ||
      !is_worth_sealing_early(*snapshot->last_index, config_)) {
    return false;
  }
  // On a disk that is nearly full, nothing would be regrouped, and a failed roll fails appends.
  const StreamContext& stream = log_->context();
  if (stream.disk.free_bytes(stream.layout.directory()).value_or(0) < kRoomForAppendsBytes) {
    return false;
  }
  writers_[number]->settle(Settle::kSeal, [](const Result<>&) {});
  return true;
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

Result<std::optional<AgeCut>> Caretaker::find_expired(std::uint32_t number,
                                                      const StreamConfig& config,
                                                      std::int64_t oldest_age_ns) const {
  if (!config.max_age) return std::nullopt;
  const AgeClock::Reading now = SLUICE_TRY(log_->context().clock.read_and_anchor());
  if (oldest_age_ns >= AgeClock::difference_ns(now.age_ns, config.max_age->count()))
    return std::nullopt;
  return SLUICE_TRY(find_age_cut(log_, core_.read_pool(), number, now, *config.max_age));
}

Result<bool> Caretaker::apply_limits(std::uint32_t number, const StreamConfig& config,
                                     const std::optional<AgeCut>& cut) {
  PartitionLog& log = partition(number);
  if (cut) {
    if (cut->offset > SLUICE_TRY(log.state()).first_offset)
      SLUICE_TRY(trim_partition(log, cut->offset));
    const PartitionState trimmed = SLUICE_TRY(log.state());
    // The next record of an empty replica can be an old one.
    if (cut->oldest_kept_ns && trimmed.first_offset >= cut->offset &&
        !(log.stream()->is_replicated && trimmed.is_empty())) {
      oldest_age_ns_[number] = *cut->oldest_kept_ns;
    }
  }
  SLUICE_TRY(trim_to_size(log, config.max_bytes));
  const PartitionState state = SLUICE_TRY(log.state());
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

void Caretaker::in_background(io::Duration delay, io::SureFunction<void(Caretaker&)> task) {
  io::Worker& maintainer = core_.runtime().maintainer();
  io::Task guarded = [weak = weak_from_this(), task = std::move(task)]() mutable {
    if (const auto self = weak.lock(); self && !self->stopping_) io::insist([&] { task(*self); });
  };
  if (delay == io::Duration::zero()) {
    maintainer.post(std::move(guarded));
  } else {
    maintainer.post_after(delay, std::move(guarded));
  }
}

// A change of config starts a new round of checks, and so ends the one before.
void Caretaker::start_checking_limits() {
  ++limits_round_;
  if (config_.max_age || config_.max_bytes) check_limits_after({}, limits_round_);
  if (!config_.archive.empty()) check_archive_after({}, limits_round_);
}

void Caretaker::check_limits_after(io::Duration delay, std::uint64_t round) {
  in_background(delay, [round](Caretaker& self) {
    const auto errand = [weak = self.weak_from_this(), round] {
      if (const auto alive = weak.lock()) io::insist([&] { alive->check_limits(round); });
    };
    // The oldest record may have to be fetched, and other streams need this thread meanwhile.
    const StreamConfig limits = self.config();
    if (limits.archive.empty() || !limits.max_age ||
        !self.core_.runtime().run_errand(io::Errand::kUpload, errand)) {
      self.check_limits(round);
    }
  });
}

bool Caretaker::is_current(std::uint64_t round) const {
  const std::scoped_lock lock(mutex_);
  return round == limits_round_ && !stopping_;
}

void Caretaker::check_limits(std::uint64_t round) {
  const StreamConfig limits = config();
  for (std::uint32_t number = 0; number < writers_.size() && is_current(round); ++number) {
    note_failure(without_exceptions([&] { return check_limits_of(number, limits, round); }));
  }
  if (!is_current(round) || !limits.max_age) return;
  in_background({}, [round, delay = age_check_interval(*limits.max_age)](Caretaker& self) {
    self.check_limits_after(delay, round);
  });
}

// The search holds no lock, so its cut counts only if nothing was taken back meanwhile.
Result<> Caretaker::check_limits_of(std::uint32_t number, const StreamConfig& limits,
                                    std::uint64_t round) {
  std::uint32_t epoch = 0;
  std::int64_t oldest_age_ns = 0;
  const auto look = [&]() -> Result<> {
    epoch = SLUICE_TRY(partition(number).state()).epoch;
    oldest_age_ns = oldest_age_ns_[number];
    return {};
  };
  SLUICE_TRY(exclusively(look));
  std::optional<AgeCut> cut = SLUICE_TRY(find_expired(number, limits, oldest_age_ns));
  return exclusively([&]() -> Result<> {
    if (SLUICE_TRY(partition(number).state()).epoch != epoch) cut.reset();
    if (is_current(round) && SLUICE_TRY(apply_limits(number, limits, cut))) {
      writers_[number]->settle(Settle::kSeal, [](const Result<>&) {});
    }
    return {};
  });
}

void Caretaker::consider_rewrite(std::uint32_t number) {
  const std::scoped_lock lock(mutex_);
  const bool has_rewrites = config_.regroup || config_.compact || !config_.archive.empty();
  if (!has_rewrites || is_to_rewrite_[number]) return;
  is_to_rewrite_[number] = true;
  io::insist([&] { to_rewrite_.push_back(number); });
  start_rewriting();
}

void Caretaker::start_rewriting() {
  if (background_ != Background::kRunning || to_rewrite_.empty()) return;
  if (!std::exchange(rewriting_, true)) in_background({}, &Caretaker::rewrite_step);
}

void Caretaker::rewrite_step() {
  constexpr auto kWhileCallerCompacts = std::chrono::milliseconds(100);
  std::optional<io::Duration> pause;
  note_failure(exclusively([&]() -> Result<> {
    if (job_is_callers_) {
      pause = kWhileCallerCompacts;
      return {};
    }
    pause = io::Duration::zero();
    if (!job_ && !take_next_job()) {
      pause.reset();
      return {};
    }
    const std::uint64_t bytes_before = job_->io_bytes();
    const Result<bool> more = without_exceptions([&] { return job_->step(); });
    pause = pause_for(job_->io_bytes() - bytes_before);
    if (more == false && hand_over_readied()) consider_rewrite(job_->partition());
    if (!more.value_or(false)) job_.reset();
    return more ? Result<>() : std::unexpected(more.error());
  }));
  if (pause) in_background(*pause, &Caretaker::rewrite_step);
}

bool Caretaker::take_next_job() {
  const std::scoped_lock lock(mutex_);
  rewriting_ = !to_rewrite_.empty();
  if (!rewriting_) {
    unpaced_bytes_ = 0;
    return false;
  }
  const std::uint32_t number = to_rewrite_.front();
  to_rewrite_.pop_front();
  is_to_rewrite_[number] = false;
  make_job(number, config_, RewriteJob::Effort::kWhereItPays);
  job_->mind_archive(archiver_->ready_offsets().of(number), archive_cutoff_ns(number, config_));
  return true;
}

void Caretaker::make_job(std::uint32_t number, StreamConfig config, RewriteJob::Effort effort) {
  job_.emplace(log_, number, std::move(config), effort, core_.read_pool(),
               core_.options().compaction_memory_bytes);
}

// What a step's bytes are worth at the engine's rate.
io::Duration Caretaker::pause_for(std::uint64_t io_bytes) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t free_bytes = std::min(io_bytes, unpaced_bytes_);
  unpaced_bytes_ -= free_bytes;
  return io::Duration(std::chrono::seconds(1)) * static_cast<std::int64_t>(io_bytes - free_bytes) /
         static_cast<std::int64_t>(core_.options().rewrite_bytes_per_second);
}

void Caretaker::note_failure(const Result<>& result) {
  if (result || result.error().code == ErrorCode::kClosed) return;
  log_->context().notices.add(
      "retention or a rewrite failed, and is tried again by the next roll: " +
      result.error().message);
}

}  // namespace sluice::engine
