#include "engine/archive/archiver.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/archive/archive_calls.h"

namespace sluice::engine {
namespace {

constexpr io::Duration kFirstBackoff = std::chrono::milliseconds(250);
constexpr io::Duration kLongestBackoff = std::chrono::seconds(30);
// How soon it notices that a caller has come, or gone.
constexpr io::Duration kCallerCheckInterval = std::chrono::milliseconds(50);

}  // namespace

StreamConfig Archiver::config() const {
  const std::scoped_lock lock(mutex_);
  return config_;
}

ArchiveWork& Archiver::work() {
  return work_ ? *work_ : work_.emplace(*log_, ready_, stop_.get_token());
}

void Archiver::reconfigure(const StreamConfig& config) {
  log_->archive().doubt_url();
  const std::scoped_lock lock(mutex_);
  config_ = config;
}

Result<> Archiver::change_archive(const StreamConfig& new_config,
                                  const std::function<Result<>()>& store_config) {
  return as_caller([&]() -> Result<> {
    work_.reset();
    SLUICE_TRY(prepare_archive_change(*log_, config(), new_config.archive));
    SLUICE_TRY(store_config());
    reconfigure(new_config);
    return {};
  });
}

void Archiver::start() {
  const std::scoped_lock lock(mutex_);
  is_started_ = true;
}

void Archiver::poke() {
  const std::scoped_lock lock(mutex_);
  if (!is_started_ || config_.archive.empty()) return;
  is_poked_ = true;
  if (!std::exchange(is_scheduled_, true)) schedule({});
}

void Archiver::stop() {
  stop_.request_stop();
  const std::scoped_lock lock(work_mutex_);
  work_.reset();
}

void Archiver::schedule(io::Duration delay) {
  io::Runtime& runtime = log_->context().runtime;
  const std::weak_ptr<Archiver> weak = weak_from_this();
  const auto step = [weak] {
    if (const auto self = weak.lock()) self->step_in_background();
  };
  if (delay == io::Duration::zero() && runtime.run_errand(io::Errand::kUpload, step)) return;
  io::Worker& maintainer = runtime.maintainer();
  maintainer.post([&maintainer, weak, delay] {
    maintainer.post_after(std::max(delay, kCallerCheckInterval), [weak] {
      if (const auto self = weak.lock()) self->schedule({});
    });
  });
}

void Archiver::step_in_background() {
  if (callers_ > 0) {
    schedule(kCallerCheckInterval);
    return;
  }
  const std::scoped_lock work_lock(work_mutex_);
  if (stop_.stop_requested()) return;
  std::unique_lock lock(mutex_);
  is_poked_ = false;
  lock.unlock();
  const Result<bool> more = without_exceptions([&]() -> Result<bool> {
    const StreamConfig now = config();
    if (now.archive.empty()) return false;
    return work().step(now, ArchiveWork::Reach::kBackground, [&](std::size_t size_bytes) {
      pace(size_bytes);
      return Result<>();
    });
  });
  if (!more) {
    if (!stop_.stop_requested()) schedule(note_failure(more.error()));
    return;
  }
  if (!*more && std::exchange(backoff_, {}) != io::Duration::zero()) {
    io::insist([&] {
      log_->context().notices.add("the archive of " + log_->context().layout.directory() +
                                  " has caught up");
    });
  }
  lock.lock();
  is_scheduled_ = *more || is_poked_;
  if (is_scheduled_) schedule({});
}

// Only the first of a row is told of, since each may name another key.
io::Duration Archiver::note_failure(const Error& error) {
  if (backoff_ == io::Duration::zero()) {
    io::insist([&] {
      log_->context().notices.add("archiving has failed and is tried again, while " +
                                  log_->context().layout.directory() +
                                  " keeps its records: " + error.message);
    });
  }
  return backoff_ = std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff);
}

void Archiver::pace(std::size_t size_bytes) {
  if (unpaced_bytes_ >= size_bytes) {
    unpaced_bytes_ -= size_bytes;
    return;
  }
  io::Runtime& runtime = log_->context().runtime;
  const io::Duration now = runtime.uptime().elapsed;
  // Time that went on sending what was read counts, but a long rest earns no burst.
  paced_until_ = std::max(paced_until_, now - kCallerCheckInterval) +
                 io::Duration(std::chrono::seconds(1)) * static_cast<std::int64_t>(size_bytes) /
                     static_cast<std::int64_t>(bytes_per_second_);
  io::Latch never;
  for (io::Duration left = paced_until_ - now; left.count() > 0; left -= kCallerCheckInterval) {
    if (callers_ > 0 || unpaced_bytes_ >= size_bytes || stop_.stop_requested()) {
      paced_until_ = now;
      return;
    }
    runtime.wait(never, io::deadline_after(std::min(left, kCallerCheckInterval)));
  }
}

Result<> Archiver::as_caller(const std::function<Result<>()>& body) {
  ++callers_;
  Result<> done = without_exceptions([&]() -> Result<> {
    const std::scoped_lock lock(work_mutex_);
    if (stop_.stop_requested()) return closed_error(log_->context().layout.directory());
    return body();
  });
  --callers_;
  if (!done) poke();
  return done;
}

Result<> Archiver::catch_up(Thoroughness thoroughness, ProgressMeter& progress) {
  using Reach = ArchiveWork::Reach;
  const Reach reach = thoroughness == Thoroughness::kUploads ? Reach::kUploads : Reach::kWhatIsDue;
  return as_caller([&]() -> Result<> {
    if (thoroughness == Thoroughness::kAll) work().be_thorough();
    const OnUploading count = [&](std::size_t size_bytes) { return progress.add(size_bytes); };
    while (SLUICE_TRY(work().step(config(), reach, count))) {
      if (stop_.stop_requested()) return closed_error(log_->context().layout.directory());
      SLUICE_TRY(progress.add(0));
    }
    return {};
  });
}

Result<> Archiver::drop_copy(std::uint64_t copy_id) {
  return as_caller([&] { return work().drop_copy(copy_id); });
}

}  // namespace sluice::engine
