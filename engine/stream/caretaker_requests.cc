// What a Caretaker does when a caller asks, on that caller's thread.
#include <algorithm>
#include <string>

#include "engine/directory/stream_directory.h"
#include "engine/maintain/matches.h"
#include "engine/maintain/retention.h"
#include "engine/maintain/truncation.h"
#include "engine/stream/caretaker.h"
#include "engine/stream/wait_for_all.h"

namespace sluice::engine {
namespace {

// Nothing can be told of what such a file holds.
Result<> check_no_unreadable_segment(const SegmentContext& context) {
  for (const std::string& file :
       context.stream->disk.list(context.directory()).value_or(std::vector<std::string>())) {
    if (!SegmentName::parse(file, Layout::kUnreadableSuffix)) continue;
    return fail(ErrorCode::kDamaged, context.path(file) +
                                         " cannot be read, and may hold records that are to be "
                                         "erased; delete it, and erase again");
  }
  return {};
}

}  // namespace

Result<> Caretaker::trim(std::uint32_t number, std::uint64_t before_offset) {
  if (number >= writers_.size()) return log_->no_such_partition(number);
  PartitionLog& log = partition(number);
  const PartitionState state = SLUICE_TRY(log.state());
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
  const Snapshot after = SLUICE_TRY(log.snapshot());
  const PartitionState& trimmed = after.state;
  if (trimmed.first_offset < before_offset) {
    return fail(ErrorCode::kIo, "a flush of " + log_->context().layout.partition(number) +
                                    " failed, and took back records that were to be trimmed");
  }
  // A log that is trimmed often would otherwise start a segment each time.
  constexpr std::uint64_t kWorthSealingBytes = std::uint64_t{1} << 20;
  const auto& last = after.last_index;
  const bool emptied = last && trimmed.first_offset == trimmed.confirmed_offset &&
                       last->end().position - last->start().position >=
                           std::min(kWorthSealingBytes, config().segment_bytes / 2);
  return emptied ? seal_trimmed({&number, 1}) : Result<>();
}

Result<> Caretaker::flush() {
  std::vector<std::uint32_t> numbers;
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    const PartitionState state = SLUICE_TRY(partition(number).state());
    if (state.flushed_offset < state.confirmed_offset) numbers.push_back(number);
  }
  return settle_and_wait(numbers, Settle::kFlush);
}

Result<> Caretaker::apply_retention() {
  const StreamConfig limits = config();
  SLUICE_TRY(flush());
  std::vector<std::uint32_t> numbers;
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    const auto apply = [&]() -> Result<> {
      const auto cut = SLUICE_TRY(find_expired(number, limits, oldest_age_ns_[number]));
      if (SLUICE_TRY(apply_limits(number, limits, cut))) numbers.push_back(number);
      return free_trimmed_blocks_if_tight(partition(number));
    };
    SLUICE_TRY(exclusively(apply));
  }
  return seal_trimmed(numbers);
}

Result<> Caretaker::truncate(std::uint32_t number, std::uint64_t from_offset) {
  if (log_->context().is_replicated) return refuse_replica(log_->context().layout);
  const std::scoped_lock one_at_a_time(request_mutex_);
  return while_paused(number, [&] {
    return truncate_partition(log_, core_.read_pool(), number, from_offset,
                              codec_for(config().compression));
  });
}

Result<> Caretaker::start_at(std::uint32_t number, std::uint64_t offset) {
  if (log_->context().is_replicated) return refuse_replica(log_->context().layout);
  const std::scoped_lock one_at_a_time(request_mutex_);
  SLUICE_TRY(while_paused(number, [&] { return start_partition_at(partition(number), offset); }));
  return seal_trimmed({&number, 1});
}

Result<> Caretaker::while_paused(std::uint32_t number, const std::function<Result<>()>& change) {
  if (number >= writers_.size()) return log_->no_such_partition(number);
  PartitionWriter& writer = *writers_[number];
  SLUICE_TRY(wait_for_all(core_.runtime(), 1, [&](std::size_t /*each*/, auto on_paused) {
    writer.pause(std::move(on_paused));
  }));
  Result<> changed = without_exceptions([&] {
    return exclusively([&] {
      if (job_ && job_->partition() == number) job_.reset();
      oldest_age_ns_[number] = index::kEarliestNs;
      return change();
    });
  });
  const PartitionState state = partition(number).known_snapshot()->state;
  archiver_->ready_offsets().lower(number, state.segment_base);
  writer.resume(state.confirmed_offset);
  consider_rewrite(number);
  archiver_->poke();
  return changed;
}

Result<> Caretaker::unless_requested(const std::function<Result<>()>& body) {
  const std::scoped_lock in_turn(replica_mutex_);
  const std::unique_lock one_at_a_time(request_mutex_, std::try_to_lock);
  if (one_at_a_time) return body();
  return fail(ErrorCode::kUnavailable,
              log_->context().layout.directory() + " is being compacted or archived; try again");
}

Result<> Caretaker::try_while_paused(std::uint32_t number,
                                     const std::function<Result<>()>& change) {
  return unless_requested([&] { return while_paused(number, change); });
}

Result<> Caretaker::try_between_rewrites(std::uint32_t number,
                                         const std::function<Result<>()>& change) {
  Result<> changed = unless_requested([&] {
    return exclusively([&] {
      if (job_ && job_->partition() == number) job_.reset();
      return change();
    });
  });
  consider_rewrite(number);
  archiver_->poke();
  return changed;
}

Result<std::uint64_t> Caretaker::compact(const OnProgress& on_progress) {
  std::vector<std::uint32_t> all(writers_.size());
  std::ranges::generate(all, [next = 0U]() mutable { return next++; });
  ProgressMeter progress(on_progress, "compaction", log_->context().layout.directory());
  return seal_and_rewrite(all, std::nullopt, progress);
}

Result<std::uint64_t> Caretaker::erase(const Filter& filter,
                                       std::span<const std::uint32_t> partitions,
                                       const OnProgress& on_progress) {
  ProgressMeter progress(on_progress, "erasure", log_->context().layout.directory());
  std::vector<std::uint32_t> to_rewrite;
  for (const std::uint32_t number : partitions) {
    Matches matches = SLUICE_TRY(Matches::start(log_, core_.read_pool(), number, filter));
    const bool has_matches = SLUICE_TRY(matches.any());
    SLUICE_TRY(progress.add(matches.bytes_read()));
    // This deletes the files that an earlier failure has left.
    SLUICE_TRY(exclusively([&] { return trim_to_size(partition(number), std::nullopt); }));
    const Snapshot snapshot = SLUICE_TRY(partition(number).snapshot());
    if (has_matches || (!snapshot.segments.empty() &&
                        snapshot.segments[0].base_offset() < snapshot.state.first_offset)) {
      to_rewrite.push_back(number);
    }
  }
  const std::uint64_t erased = SLUICE_TRY(seal_and_rewrite(to_rewrite, filter, progress));
  for (const std::uint32_t number : partitions) {
    if (SLUICE_TRY(partition(number).snapshot()).segments.empty()) continue;
    const SegmentContext& context = *partition(number).context();
    // Or a power cut could bring back the files that were deleted.
    SLUICE_TRY(context.stream->disk.sync_directory(context.directory()));
    SLUICE_TRY(check_no_unreadable_segment(context));
  }
  if (config().archive.empty()) return erased;
  // So that appends cannot give it ever more to upload.
  return as_callers_job([&]() -> Result<std::uint64_t> {
    SLUICE_TRY(erase_from_archive(erased, progress));
    return erased;
  });
}

Result<std::uint64_t> Caretaker::as_callers_job(
    const std::function<Result<std::uint64_t>()>& body) {
  const std::scoped_lock one_at_a_time(request_mutex_);
  const auto hand_job_to = [&](bool caller) {
    const std::scoped_lock lock(step_mutex_);
    if (job_) consider_rewrite(job_->partition());
    job_.reset();
    job_is_callers_ = caller;
  };
  hand_job_to(/*caller=*/true);
  Result<std::uint64_t> count = without_exceptions(body);
  hand_job_to(/*caller=*/false);
  return count;
}

Result<> Caretaker::seal_unless_empty(std::span<const std::uint32_t> partitions) {
  std::vector<std::uint32_t> unsealed;
  for (const std::uint32_t number : partitions) {
    const PartitionState state = SLUICE_TRY(partition(number).state());
    if (state.confirmed_offset > state.segment_base) unsealed.push_back(number);
  }
  return settle_and_wait(unsealed, Settle::kSeal);
}

Result<std::uint64_t> Caretaker::seal_and_rewrite(std::span<const std::uint32_t> partitions,
                                                  const std::optional<Filter>& erasure,
                                                  ProgressMeter& progress) {
  return as_callers_job([&]() -> Result<std::uint64_t> {
    SLUICE_TRY(seal_unless_empty(partitions));
    std::uint64_t records = 0;
    for (const std::uint32_t number : partitions) {
      records += SLUICE_TRY(rewrite_now(number, erasure, progress));
    }
    return records;
  });
}

Result<std::uint64_t> Caretaker::rewrite_now(std::uint32_t number,
                                             const std::optional<Filter>& erasure,
                                             ProgressMeter& progress) {
  const bool has_archive = !config().archive.empty();
  const auto begin = [&]() -> Result<> {
    ReadyOffsets& ready = archiver_->ready_offsets();
    // What an erasure rewrites of the archive goes straight back there.
    if (has_archive) {
      const Snapshot snapshot = SLUICE_TRY(partition(number).snapshot());
      ready.raise(number, SLUICE_TRY(find_archive_floor(snapshot, ready.of(number))));
    }
    make_job(number, config(), RewriteJob::Effort::kAll);
    job_->mind_archive(ready.of(number), std::nullopt);
    if (erasure) job_->erase(*erasure);
    return {};
  };
  SLUICE_TRY(exclusively(begin));
  std::uint64_t records = 0;
  for (bool more = true; more;) {
    std::uint64_t step_bytes = 0;
    const auto step = [&]() -> Result<> {
      const std::uint64_t bytes_before = job_->io_bytes();
      more = SLUICE_TRY(job_->step());
      step_bytes = job_->io_bytes() - bytes_before;
      records = erasure ? job_->records_erased() : job_->records_dropped();
      if (!more) job_.reset();
      return {};
    };
    const std::uint64_t records_before = records;
    SLUICE_TRY(exclusively(step));
    SLUICE_TRY(progress.add(step_bytes));
    // Or an erasure could bring more of the archive to the disk than it has room for.
    if (has_archive && records > records_before) {
      SLUICE_TRY(archiver_->catch_up(Archiver::Thoroughness::kUploads, progress));
    }
  }
  // The job passed over trimmed records, which would come back if a failure left the trim
  // unflushed.
  if (SLUICE_TRY(partition(number).state()).first_offset > 0) {
    SLUICE_TRY(exclusively([&] { return trim_partition(partition(number), 0); }));
  }
  return records;
}

}  // namespace sluice::engine
