#include "engine/maintain/rewrite_job.h"

#include <algorithm>

#include "engine/format/run_content.h"
#include "engine/maintain/archive_policy.h"
#include "engine/maintain/merge_policy.h"
#include "engine/maintain/stale_codec.h"
#include "engine/maintain/sweep.h"
#include "engine/partition/record_count.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kBackgroundWriteBytes = std::size_t{128} << 10;

Result<bool> has_records_before(OpenSegment& segment, std::uint64_t offset) {
  bool found = false;
  const auto look = [&](const index::RunEntry& run, std::span<const index::ChunkEntry> chunks) {
    for (const index::ChunkEntry& chunk : chunks)
      found |= run.first_offset + chunk.first_delta < offset;
    return Result<>();
  };
  SLUICE_TRY(segment.for_each_run(
      segment.file().name.base_offset, offset, [&](const auto& /*page*/) { return !found; }, look));
  return found;
}

// A copy would lack the ids that cannot be read, and so would a replica that is made from it.
Result<bool> must_be_mended_first(PartitionLog& log, Segment& segment, std::uint64_t end_offset) {
  if (SLUICE_TRY(log.producers()).empty()) return false;
  const auto open = SLUICE_TRY(segment.open());
  const SegmentFile& file = open->file();
  FileWindow window(*file.file, open->index()->end().position, BadBlocks::kReadAsZeros);
  bool is_damaged = false;
  const auto check = [&](const index::RunEntry& entry,
                         std::span<const index::ChunkEntry>) -> Result<> {
    const auto first = peek_chunk(SLUICE_TRY(window.view(entry.position, sizeof(ChunkHeader))));
    const std::size_t content_bytes = first ? first->run.content_bytes : 0;
    const auto run = peek_run(SLUICE_TRY(window.view(entry.position, content_bytes)));
    if (run && is_intact(*run, file.seed)) return {};
    is_damaged = true;
    log.set_damaged_offset(std::max(entry.first_offset, log.first_offset()));
    return {};
  };
  SLUICE_TRY(open->for_each_run(log.first_offset(), end_offset, {}, check));
  return is_damaged;
}

}  // namespace

RewriteJob::RewriteJob(std::shared_ptr<StreamLog> stream, std::uint32_t partition,
                       StreamConfig config, Effort effort, ReadPool& pool,
                       std::size_t key_memory_bytes)
    : stream_(std::move(stream)),
      log_(*stream_->partitions()[partition]),
      config_(std::move(config)),
      effort_(effort),
      pool_(pool),
      key_memory_bytes_(key_memory_bytes) {}

Result<bool> RewriteJob::step() {
  const Snapshot before = SLUICE_TRY(log_.snapshot());
  Result<> stepped;
  if (builder_ && builder_->has_unwritten_bytes() && effort_ == Effort::kWhereItPays) {
    io_bytes_ += SLUICE_TRY(builder_->write_some(kBackgroundWriteBytes));
  } else if (phase_ == Phase::kStart) {
    stepped = start();
  } else if (phase_ == Phase::kMapKeys) {
    stepped = map_keys();
  } else if (phase_ == Phase::kSpillKeys) {
    stepped = spill_keys();
  } else if (phase_ == Phase::kSortOutKeys) {
    stepped = sort_out_keys();
  } else if (phase_ == Phase::kChoose) {
    stepped = choose();
  } else if (phase_ == Phase::kCopy) {
    stepped = copy();
  }
  if (!stepped && stepped.error().code == ErrorCode::kNotFound &&
      SLUICE_TRY(log_.explains(before, &stepped.error()))) {
    // Retention has just deleted a file that this step listed.
    builder_.reset();
    phase_ = Phase::kStart;
    return true;
  }
  if (!stepped && stepped.error().code == ErrorCode::kDiskFull && may_spill_ &&
      (phase_ == Phase::kMapKeys || phase_ == Phase::kSpillKeys || phase_ == Phase::kSortOutKeys)) {
    may_spill_ = false;  // Free space says nothing of a quota, or of a limit on a file's size.
    replay_.reset();
    phase_ = Phase::kStart;
    return true;
  }
  // Uploading them as they are is what frees the disk.
  if (!stepped && stepped.error().code == ErrorCode::kDiskFull && is_for_archive_) return false;
  SLUICE_TRY(stepped);
  return phase_ != Phase::kDone;
}

Result<> RewriteJob::start() {
  const Snapshot snapshot = SLUICE_TRY(log_.snapshot());
  const PartitionState& state = snapshot.state;
  end_offset_ = state.segment_base;
  const bool all = effort_ == Effort::kAll;
  phase_ = Phase::kDone;
  const bool minds_archive = !config_.archive.empty() && !erasure_;
  const std::uint64_t floor_offset =
      minds_archive ? SLUICE_TRY(find_archive_floor(snapshot, ready_offset_)) : 0;
  is_for_archive_ = false;
  if (minds_archive && archive_cutoff_ns_) {
    const ArchiveDue due =
        SLUICE_TRY(find_archive_due(snapshot, config_, floor_offset, *archive_cutoff_ns_));
    is_for_archive_ = due.end_offset > floor_offset;
    if (is_for_archive_) {
      offset_ = merge_from_offset_ = floor_offset;
      end_offset_ = pass_end_offset_ = due.end_offset;
      if (config_.regroup) phase_ = Phase::kChoose;
    }
    if (is_for_archive_ || all) return {};
  }
  const bool from_first = all || !state.has(PartitionState::kUpgraded);
  if (end_offset_ <= state.first_offset || (!from_first && end_offset_ <= state.rewritten_offset)) {
    return {};
  }
  if (config_.compact) {
    return from_first || compaction_pays(snapshot) ? begin_pass() : Result<>();
  }
  if (!all && !config_.regroup) return {};
  merge_from_offset_ =
      all ? end_offset_
          : SLUICE_TRY(find_merge_start(snapshot, config_, log_.stream()->clock.read().age_ns,
                                        floor_offset));
  offset_ =
      std::max(floor_offset, from_first ? 0 : std::min(state.rewritten_offset, merge_from_offset_));
  pass_end_offset_ = end_offset_;
  phase_ = Phase::kChoose;
  return {};
}

// Waiting until as much is new as is old bounds how often a record is copied.
bool RewriteJob::compaction_pays(const Snapshot& snapshot) {
  const std::uint64_t rewritten_offset = snapshot.state.rewritten_offset;
  const std::uint64_t old_bytes = snapshot.segments.files_bytes(
      rewritten_offset == 0 ? 0 : snapshot.segments.count_through(rewritten_offset - 1));
  return snapshot.segments.files_bytes(snapshot.sealed().size()) >= 2 * old_bytes;
}

Result<> RewriteJob::begin_pass() {
  const PartitionState state = SLUICE_TRY(log_.state());
  const std::uint64_t from_offset =
      std::min(std::max(state.rewritten_offset, state.first_offset), end_offset_);
  io::Runtime& runtime = log_.stream()->runtime;
  hash_key_ = {runtime.random(), runtime.random()};
  drop_keys();
  keys_.emplace(end_offset_ - from_offset, key_memory_bytes_);
  tombstone_cutoff_ns_ =
      AgeClock::difference_ns(log_.stream()->clock.read().age_ns, config_.tombstone_grace.count());
  if (log_.keeps_tombstones()) tombstone_cutoff_ns_ = index::kEarliestNs;
  pass_end_offset_ = end_offset_;
  offset_ = 0;
  phase_ = Phase::kMapKeys;
  return read(from_offset, end_offset_);
}

Result<> RewriteJob::map_keys() {
  const Slice slice = SLUICE_TRY(next_slice());
  const auto unmapped = std::ranges::find_if(slice, [&](const RecordView& record) {
    return record.key() && !keys_->note(hash_key_(*record.key()), record.offset());
  });
  if (unmapped != slice.end()) {
    if (SLUICE_TRY(begin_spill())) return {};
    pass_end_offset_ = unmapped->offset();
  }
  if (unmapped != slice.end() || slice.caught_up()) {
    replay_.reset();
    phase_ = Phase::kChoose;
  }
  return {};
}

// It takes the old records' keys too, since it answers by offset alone.
Result<bool> RewriteJob::begin_spill() {
  if (!may_spill_) return false;
  const Snapshot snapshot = SLUICE_TRY(log_.snapshot());
  const std::uint64_t record_count = SLUICE_TRY(count_records(snapshot, 0));
  const StreamContext& stream = *log_.stream();
  if (SLUICE_TRY(stream.disk.free_bytes(stream.layout.directory())) <
      record_count * KeySpill::kBytesPerRecord + 2 * segment_limit_bytes(config_) +
          kRoomForAppendsBytes) {
    return false;
  }
  drop_keys();
  spill_ = SLUICE_TRY(KeySpill::start(*log_.context(), record_count, key_memory_bytes_));
  phase_ = Phase::kSpillKeys;
  SLUICE_TRY(read(std::min(snapshot.state.first_offset, end_offset_), end_offset_));
  return true;
}

Result<> RewriteJob::spill_keys() {
  const Slice slice = SLUICE_TRY(next_slice());
  for (const RecordView& record : slice) {
    if (const auto key = record.key()) SLUICE_TRY(spill_->note(hash_key_(*key), record.offset()));
  }
  if (!slice.caught_up()) return {};
  replay_.reset();
  phase_ = Phase::kSortOutKeys;
  return {};
}

Result<> RewriteJob::sort_out_keys() {
  if (!SLUICE_TRY(spill_->sort_out_next())) phase_ = Phase::kChoose;
  return {};
}

void RewriteJob::drop_keys() {
  io_bytes_ = io_bytes();
  spill_.reset();
  keys_.reset();
}

Result<> RewriteJob::choose() {
  const std::optional<Input> input = SLUICE_TRY(input_at(offset_));
  const bool in_pass = input && input->base_offset < pass_end_offset_;
  bool wanted = in_pass && SLUICE_TRY(is_wanted(*input));
  if (wanted && log_.stream()->is_replicated && !config_.compact && !erasure_) {
    wanted = !SLUICE_TRY(must_be_mended_first(log_, *input->segment, input->end_offset));
  }
  if (builder_ && !(wanted && may_extend_output(*input))) return finish_output();
  if (!in_pass) return finish_pass();
  if (wanted && effort_ == Effort::kWhereItPays && !SLUICE_TRY(disk_has_room_for(*input))) {
    builder_.reset();
    phase_ = Phase::kDone;
    return {};
  }
  offset_ = input->end_offset;
  if (wanted) return begin_copy(*input);
  // Or a stream that is only written would fill the cache with segments that nobody reads.
  input->segment->close_if_idle();
  return {};
}

// Age retention frees a segment only once its newest record has expired, so it keeps them apart. So
// does a step of the clock between them, after which append times may start lower.
bool RewriteJob::may_extend_output(const Input& input) const {
  // The background merges only what is due, which bounds how often it copies a byte.
  const bool is_due = builder_->base_offset() >= merge_from_offset_;
  const bool may_merge =
      is_for_archive_ || (effort_ == Effort::kAll || config_.compact ? !config_.max_age : is_due);
  return !only_erases() && input.base_offset == output_.end_offset && may_merge &&
         input.clock_skew_ns == builder_->clock_skew_ns() &&
         input.header_append_time_ns >= builder_->append_time_ns() &&
         builder_->size_bytes() + input.size_bytes <= segment_limit_bytes(config_);
}

// The copy must not take the space that appends need. The next roll tries again.
Result<bool> RewriteJob::disk_has_room_for(const Input& input) {
  const StreamContext& stream = *log_.stream();
  return SLUICE_TRY(stream.disk.free_bytes(stream.layout.directory())) >=
         2 * input.size_bytes + kRoomForAppendsBytes;
}

Result<bool> RewriteJob::is_wanted(const Input& input) {
  if (config_.compact) return true;
  if (erasure_) return input.has_trimmed_records ? true : SLUICE_TRY(matches_in(input)).any();
  if (damaged_.contains(input.base_offset)) return false;
  if (is_for_archive_) {
    return input.gains_from_rewrite || input.base_offset > merge_from_offset_ ||
           input.end_offset < end_offset_;
  }
  if (input.gains_from_rewrite || input.base_offset >= merge_from_offset_ ||
      (effort_ == Effort::kAll && input.has_trimmed_records)) {
    return true;
  }
  if (effort_ != Effort::kAll || !is_small(input) || config_.max_age) return false;
  if (builder_) return true;
  const std::optional<Input> next = SLUICE_TRY(input_at(input.end_offset));
  return next && (next->gains_from_rewrite || is_small(*next));
}

Result<> RewriteJob::begin_copy(const Input& input) {
  input_ = input;
  if (builder_) {
    output_.differs = true;
  } else {
    builder_ =
        SLUICE_TRY(SegmentBuilder::start(log_, input.base_offset, codec_for(config_.compression)));
    if (!config_.archive.empty()) builder_->make_runs_for_archive();
    output_ = {.differs = input.gains_from_rewrite || input.has_trimmed_records};
  }
  output_.end_offset = input.end_offset;

  // No cut can reach what is compacted or trimmed.
  const std::uint64_t all_ids_offset = config_.compact ? input.end_offset : log_.first_offset();
  copy_ =
      SLUICE_TRY(SegmentCopy::start(*input.segment, input.end_offset, all_ids_offset, *builder_));
  if (erasure_) to_erase_ = SLUICE_TRY(matches_in(input));
  phase_ = Phase::kCopy;
  return read(input.base_offset, input.end_offset);
}

Result<> RewriteJob::copy() {
  Result<Slice> next = next_slice();
  if (!next && next.error().code == ErrorCode::kDamaged && !config_.compact && !erasure_) {
    // Damage is never cut off, so that segment stays, and the others are done again without it.
    log_.stream()->notices.add("a segment is not regrouped: " + next.error().message);
    damaged_.insert(input_.base_offset);
    offset_ = builder_->base_offset();
    builder_.reset();
    phase_ = Phase::kChoose;
    return {};
  }
  const Slice slice = SLUICE_TRY(std::move(next));
  const auto written_bytes = [&] { return log_.counters().rewritten_bytes.value(); };
  const std::uint64_t written_before = written_bytes();
  for (const RecordView& record : slice) SLUICE_TRY(copy_record(record));
  io_bytes_ += written_bytes() - written_before;
  if (!slice.caught_up()) return {};
  replay_.reset();
  to_erase_.reset();
  phase_ = Phase::kChoose;
  return std::exchange(copy_, std::nullopt)->finish();
}

// A key's newest record may go only in a pass that has removed its older ones.
Result<> RewriteJob::copy_record(const RecordView& record) {
  if (record.offset() >= pass_end_offset_) return copy_->add(record);
  if (to_erase_ && SLUICE_TRY(to_erase_->has(record.offset()))) {
    ++output_.records_erased;
    output_.dropped.has_erased = true;
    if (config_.compact) output_.dropped.deletions_end_offset = record.offset() + 1;
  } else if (config_.compact && record.key() && SLUICE_TRY(is_outdated(record))) {
    ++output_.records_dropped;
    output_.dropped.superseded_before = pass_end_offset_;
  } else {
    return copy_->add(record);
  }
  output_.differs = true;
  return {};
}

Result<bool> RewriteJob::is_outdated(const RecordView& record) {
  if (spill_ ? SLUICE_TRY(spill_->is_superseded(record.offset()))
             : keys_->has_newer(hash_key_(*record.key()), record.offset())) {
    return true;
  }
  const bool outlived =
      record.tombstone() && AgeClock::difference_ns(record.append_time().time_since_epoch().count(),
                                                    input_.clock_skew_ns) <= tombstone_cutoff_ns_;
  if (outlived) output_.dropped.deletions_end_offset = record.offset() + 1;
  return outlived;
}

Result<> RewriteJob::finish_output() {
  const std::unique_ptr<SegmentBuilder> builder = std::move(builder_);
  if (!output_.differs) return {};
  if (SLUICE_TRY(builder->swap_in(output_.end_offset, output_.dropped))) {
    records_dropped_ += output_.records_dropped;
    records_erased_ += output_.records_erased;
  } else {
    offset_ = builder->base_offset();
  }
  return {};
}

Result<> RewriteJob::finish_pass() {
  drop_keys();
  {
    const std::scoped_lock lock(log_.structure_mutex());
    // An earlier job may have failed at the end of a swap, and left this one nothing to swap.
    SLUICE_TRY(sweep(log_));
    if (!only_erases() && !is_for_archive_) {
      log_.note_rewritten_up_to(pass_end_offset_);
      if (pass_end_offset_ == end_offset_) log_.set_flag(PartitionState::kUpgraded, true);
    }
    SLUICE_TRY(log_.publish());
  }
  phase_ = Phase::kDone;
  return pass_end_offset_ < end_offset_ ? begin_pass() : Result<>();
}

Result<std::optional<RewriteJob::Input>> RewriteJob::input_at(std::uint64_t offset) {
  const Snapshot snapshot = SLUICE_TRY(log_.snapshot());
  Snapshot::Stretch stretch = snapshot.stretch_at(offset);
  if (!stretch.segment) stretch = snapshot.stretch_at(stretch.end_offset);
  if (!stretch.segment || stretch.segment->base_offset() >= end_offset_) return std::nullopt;
  const auto open = SLUICE_TRY(stretch.segment->open());
  const SegmentFile& file = open->file();
  const index::Summary summary = open->index()->summary();
  // A rewrite makes larger runs than an append, and finds the fields that are tagged.
  const bool gains_from_rewrite =
      summary.has_old_entries() ||
      (is_for_archive_ && has_runs_too_small_for_archive(*open->index())) ||
      (!file.was_rewritten() &&
       (has_small_runs(*open->index()) || (effort_ == Effort::kAll && summary.has_tags()))) ||
      (effort_ == Effort::kAll && !erasure_ &&
       SLUICE_TRY(has_stale_codec(*open, codec_for(config_.compression))));
  const std::uint64_t data_bytes = summary.end.position - open->index()->start().position;
  const bool has_trimmed_records =
      stretch.segment->base_offset() < snapshot.state.first_offset &&
      SLUICE_TRY(has_records_before(*open, snapshot.state.first_offset));
  return Input{stretch.segment,
               stretch.segment->base_offset(),
               stretch.end_offset,
               data_bytes,
               file.header ? file.header->clock_skew_ns : 0,
               file.header ? file.header->append_time_ns : index::kLatestNs,
               gains_from_rewrite,
               has_trimmed_records};
}

Result<Matches> RewriteJob::matches_in(const Input& input) const {
  return Matches::start(stream_, pool_, log_.partition(), *erasure_,
                        {input.base_offset, input.end_offset});
}

Result<> RewriteJob::read(std::uint64_t from_offset, std::uint64_t end_offset) {
  replay_ = SLUICE_TRY(Replay::start_own(
      stream_, pool_,
      {.from = From::offset(from_offset), .partitions = {log_.partition()}, .to = end_offset}));
  if (effort_ == Effort::kWhereItPays) replay_->read_in_small_steps();
  return {};
}

Result<Slice> RewriteJob::next_slice() {
  const std::uint64_t read_before = replay_->stats().bytes_read;
  Result<Slice> slice = replay_->next();
  io_bytes_ += replay_->stats().bytes_read - read_before;
  return slice;
}

}  // namespace sluice::engine
