#include "engine/stream/scrubber.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "engine/maintain/archive_policy.h"

namespace sluice::engine {
namespace {

// A command that runs for a moment does not scrub at all.
constexpr io::Duration kBeforeFirstPass = std::chrono::minutes(10);
// Each step counts as at least this, so that empty partitions are paced too.
constexpr std::uint64_t kMinStepBytes = 4096;

}  // namespace

void Scrubber::add(const std::shared_ptr<StreamLog>& log) {
  if (options_.scrub_bytes_per_second == 0) return;
  const std::scoped_lock lock(mutex_);
  logs_.insert(log);
  runtime_.maintainer().post([this, weak = std::weak_ptr(log)] {
    plan_pass(weak, std::min<io::Duration>(options_.scrub_interval, kBeforeFirstPass));
  });
}

void Scrubber::remove(const std::shared_ptr<StreamLog>& log) {
  const std::scoped_lock lock(mutex_);
  logs_.erase(log);
  std::erase_if(passes_, [&](const Pass& pass) { return pass.log == log; });
}

void Scrubber::plan_pass(std::weak_ptr<StreamLog> log, io::Duration delay) {
  runtime_.maintainer().post_after(delay, [this, weak = std::move(log)] {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<StreamLog> due = weak.lock();
    if (!logs_.contains(due)) return;
    const std::size_t count = due->partitions().size();
    io::insist([&] {
      passes_.push_back({due, static_cast<std::uint32_t>(runtime_.random() % count), count});
    });
    if (!std::exchange(is_stepping_, true)) runtime_.maintainer().post([this] { step(); });
  });
}

void Scrubber::step() {
  const std::scoped_lock lock(mutex_);
  is_stepping_ = !passes_.empty();
  if (!is_stepping_) return;
  Pass& pass = passes_.front();
  const Result<std::uint64_t> bytes = without_exceptions([&] { return read_on(pass); });
  if (!bytes) {
    if (bytes.error().code != ErrorCode::kNoResources) {
      io::insist(
          [&] { pass.log->context().notices.add("the scrub failed: " + bytes.error().message); });
    }
    end_partition(pass);
  }
  if (pass.partitions_left == 0) {
    plan_pass(pass.log, options_.scrub_interval);
    passes_.pop_front();
  }
  const std::chrono::duration<double> pause(
      static_cast<double>(std::max(bytes.value_or(0), kMinStepBytes)) /
      static_cast<double>(options_.scrub_bytes_per_second));
  runtime_.maintainer().post_after(std::chrono::duration_cast<io::Duration>(pause),
                                   [this] { step(); });
}

Result<std::uint64_t> Scrubber::read_on(Pass& pass) {
  PartitionLog& log = *pass.log->partitions()[pass.partition];
  if (!pass.replay) {
    if (pass.ranges.empty()) {
      const Snapshot snapshot = SLUICE_TRY(log.snapshot(PartitionLog::Look::kNow));
      const PartitionState& state = snapshot.state;
      const std::uint64_t middle =
          snapshot.segments.empty()
              ? state.first_offset
              : snapshot.segments[runtime_.random() % snapshot.segments.size()].base_offset();
      // Fetching all of an archive each day would be dear, and its store has checks of its own.
      const std::uint64_t first_offset = first_local_offset(snapshot);
      pass.ranges = {{first_offset, middle},
                     {std::max(first_offset, middle), state.confirmed_offset}};
    }
    const OffsetRange range = pass.ranges.back();
    pass.ranges.pop_back();
    pass.replay = SLUICE_TRY(Replay::start_own(pass.log, pool_,
                                               {.from = From::offset(range.first),
                                                .partitions = {pass.partition},
                                                .skip_damaged = true,
                                                .to = range.next}));
    pass.replay->read_in_small_steps();
    pass.replay->bypass_cache();
  }
  const std::uint64_t bytes_before = pass.replay->stats().bytes_read;
  const Slice slice = SLUICE_TRY(pass.replay->next());
  const std::uint64_t bytes = pass.replay->stats().bytes_read - bytes_before;
  PartitionCounters& counters = log.counters();
  counters.scrubbed_bytes.add(bytes);
  if (slice.kind() == Slice::Kind::kDamaged) {
    const Loss loss = slice.loss();
    pass.damaged_records += loss.records;
    counters.damaged_records = std::max(counters.damaged_records.load(), pass.damaged_records);
    log.stream()->notices.add(
        "the scrub found damage in " + log.context()->directory() + ": " +
        std::to_string(loss.records) + " of the records within offsets " +
        std::to_string(loss.first_offset) + " to " + std::to_string(loss.end_offset - 1) +
        " cannot be read; verify lists the files, which a backup can replace");
  } else if (slice.caught_up() && pass.ranges.empty()) {
    counters.damaged_records = pass.damaged_records;
    end_partition(pass);
  } else if (slice.caught_up()) {
    pass.replay.reset();
  }
  return bytes;
}

void Scrubber::end_partition(Pass& pass) {
  pass = {pass.log,
          static_cast<std::uint32_t>((pass.partition + 1) % pass.log->partitions().size()),
          pass.partitions_left - 1};
}

}  // namespace sluice::engine
