#include "engine/archive/holdings.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <string>

#include "engine/format/config_format.h"
#include "engine/partition/mark_rollback.h"
#include "engine/segment/listing.h"
#include "io/checksum.h"

namespace sluice::engine {
namespace {

bool has_segment(const Snapshot& snapshot, const SegmentName& name) {
  const std::size_t count = snapshot.segments.count_through(name.base_offset);
  return count > 0 && snapshot.segments[count - 1].name() == name;
}

bool begins_segment(const Snapshot& snapshot, std::uint64_t offset) {
  const auto segment = snapshot.stretch_at(offset).segment;
  return segment && segment->base_offset() == offset;
}

}  // namespace

Result<bool> Holdings::refresh(std::uint64_t catalog_end_offset) {
  if (!is_loaded_) SLUICE_TRY(load());
  snapshot_ = SLUICE_TRY(log_.snapshot());
  owed_offset_ = std::min(catalog_end_offset, snapshot_.state.confirmed_offset);
  return std::erase_if(held_,
                       [&](const auto& each) { return !has_segment(snapshot_, each.first); }) > 0;
}

Result<> Holdings::load() {
  const SegmentContext& context = *log_.context();
  const SegmentListing listing = SLUICE_TRY(list_segments(context));
  held_.clear();
  for (const SegmentName& name : listing.untrimmed(SLUICE_TRY(log_.state()).first_offset)) {
    if (!std::ranges::binary_search(listing.stubs, name)) continue;
    const std::optional<Stub> stub = SLUICE_TRY(context.source->read_stub(context.partition, name));
    // One that is still on the disk is uploaded again.
    if (stub && stub->damage && listing.is_evicted(name)) return std::unexpected(*stub->damage);
    if (stub && !stub->damage) hold(*stub, !listing.is_evicted(name));
  }
  is_loaded_ = true;
  return {};
}

void Holdings::hold(const Stub& stub, bool is_local) {
  held_[stub.key.name] = {
      {stub.key, stub.end_offset, {stub.position_in_object(), stub.encode().size()}}, is_local};
}

std::uint64_t Holdings::extend_digest(std::uint64_t digest) const {
  digest = io::checksum(io::bytes_of(snapshot_.state.first_offset), digest + snapshot_.state.epoch);
  for (const Held& held : held_ | std::views::values) {
    digest = io::checksum(io::bytes_of(held.listed.key.token), digest);
  }
  return digest;
}

std::size_t Holdings::archived_in_a_row() const {
  const SegmentList::Segments sealed = snapshot_.sealed();
  const auto is_held = [&](const auto& segment) { return held_.contains(segment->name()); };
  return std::ranges::find_if_not(sealed, is_held) - sealed.begin();
}

std::shared_ptr<Segment> Holdings::next_to_upload(std::uint64_t ready_offset) const {
  const std::size_t count = archived_in_a_row();
  if (count == snapshot_.sealed().size()) return nullptr;
  const std::shared_ptr<Segment>& segment = snapshot_.sealed()[count];
  return segment->base_offset() < ready_offset || count < held_.size() ? segment : nullptr;
}

std::uint64_t Holdings::end_offset_of(const Segment& segment) const {
  return snapshot_.stretch_at(segment.base_offset()).end_offset;
}

std::uint64_t Holdings::archived_end_offset() const {
  if (snapshot_.segments.empty()) return snapshot_.state.confirmed_offset;
  return std::max(snapshot_.segments[archived_in_a_row()].base_offset(),
                  snapshot_.state.first_offset);
}

bool Holdings::has_hole() const {
  return archived_in_a_row() < held_.size() || archived_end_offset() < owed_offset_;
}

Result<> Holdings::check_whole() const {
  const auto refuse = [&](std::uint64_t from_offset) {
    const std::string end = std::to_string(snapshot_.stretch_at(from_offset).end_offset);
    return fail(ErrorCode::kDamaged,
                log_.context()->directory() + " has lost the files of the offsets from " +
                    std::to_string(from_offset) + " up to " + end +
                    ", so the archive is left as it is; restore from it, or trim before " + end);
  };
  const std::uint64_t first_offset = snapshot_.state.first_offset;
  if (const Snapshot::Stretch first = snapshot_.stretch_at(first_offset);
      !first.segment && first.end_offset > first_offset) {
    return refuse(first_offset);
  }
  for (const auto& [name, held] : held_) {
    if (held.listed.end_offset < snapshot_.stretch_at(name.base_offset).end_offset) {
      return refuse(held.listed.end_offset);
    }
  }
  return {};
}

void Holdings::note_all_in_catalog() {
  for (Held& held : held_ | std::views::values) held.is_in_catalog = true;
}

// The limit leaves room for the last segment, and for a copy of one that is being regrouped.
Result<std::shared_ptr<Segment>> Holdings::next_to_evict(const StreamConfig& config) const {
  if (!config.local_max_bytes && !config.local_max_age) return nullptr;
  std::shared_ptr<Segment> oldest;
  std::uint64_t local_bytes = 2 * segment_limit_bytes(config);
  for (const auto& segment : snapshot_.sealed()) {
    const auto held = held_.find(segment->name());
    if (held != held_.end() && !held->second.is_local) continue;
    if (!oldest && (held == held_.end() || !held->second.is_in_catalog)) return nullptr;
    if (!oldest) oldest = segment;
    local_bytes += segment->files_bytes();
  }
  if (!oldest || (config.local_max_bytes && local_bytes > *config.local_max_bytes)) return oldest;
  if (!config.local_max_age) return nullptr;
  const std::optional<SegmentHeader> next =
      SLUICE_TRY(snapshot_.stretch_at(end_offset_of(*oldest)).segment->header());
  const std::int64_t cutoff_ns =
      AgeClock::difference_ns(log_.stream()->clock.read().age_ns, config.local_max_age->count());
  return !next || next->earlier_age_ns < cutoff_ns ? oldest : nullptr;
}

Result<std::optional<CatalogPartition>> Holdings::describe() {
  CatalogPartition described{snapshot_.state};
  for (const Held& held : held_ | std::views::values) described.segments.push_back(held.listed);
  PartitionState& state = described.state;
  const std::size_t count = archived_in_a_row();
  if (snapshot_.segments.empty()) return described;
  Segment& next = snapshot_.segments[count];
  const std::uint64_t end_offset = archived_end_offset();
  state.confirmed_offset = state.flushed_offset = state.segment_base = end_offset;
  state.rewritten_offset = std::min(state.rewritten_offset, end_offset);
  state.listed_ids_offset = std::min(state.listed_ids_offset, end_offset);

  described.next_header = SLUICE_TRY(next.header()).value_or(SegmentHeader());
  const Result<> brought = bring_marks_to(end_offset);
  if (SLUICE_TRY(log_.state()).epoch != state.epoch) return std::nullopt;
  SLUICE_TRY(brought);
  described.marks = encode_marks(marks_->producers);
  return described;
}

// Later marks would have a restored stream take the resend of a lost record for a duplicate.
Result<> Holdings::bring_marks_to(std::uint64_t offset) {
  std::optional<TableCheckpoint> marks = std::exchange(marks_, std::nullopt);
  if (marks && marks_epoch_ == snapshot_.state.epoch && marks->offset <= offset &&
      (marks->offset == offset ||
       (begins_segment(snapshot_, marks->offset) && begins_segment(snapshot_, offset)))) {
    const auto apply_page = [&](const index::SegmentIndex::Found& page, std::string_view notes) {
      apply_marks(notes, page.summary.end.offset, marks->producers);
      return true;
    };
    while (marks->offset < offset) {
      const Snapshot::Stretch stretch = snapshot_.stretch_at(marks->offset);
      const auto open = SLUICE_TRY(stretch.segment->open());
      SLUICE_TRY(open->for_each_page_of_marks(0, apply_page));
      marks->offset = stretch.end_offset;
    }
  } else {
    // In this order, so that the snapshot has every record that has moved a mark.
    const ProducerTable latest = SLUICE_TRY(log_.producers());
    Result<ProducerTable> earlier = log_.with_snapshot(
        [&](const Snapshot& now) { return roll_back_marks(now, latest, offset); });
    // Where ids cannot be taken back, a resend had better be stored twice than not at all.
    if (earlier ? offset < snapshot_.state.listed_ids_offset
                : earlier.error().code == ErrorCode::kDamaged ||
                      earlier.error().code == ErrorCode::kInvalidArgument) {
      earlier = latest;
      std::erase_if(*earlier, [&](const auto& each) { return each.second.end_offset > offset; });
    }
    marks = {SLUICE_TRY(std::move(earlier)), offset};
  }
  marks_ = std::move(marks);
  marks_epoch_ = snapshot_.state.epoch;
  return {};
}

Result<bool> Holdings::is_current(const SegmentName& name) const {
  return has_segment(SLUICE_TRY(log_.snapshot()), name);
}

Result<bool> Holdings::record(const Stub& stub) {
  const SegmentContext& context = *log_.context();
  io::Disk& disk = context.stream->disk;
  const std::string unfinished = context.path(Layout::kNextStub);
  SLUICE_TRY(write_new_file(disk, unfinished, stub.encode()));
  std::unique_lock lock(log_.structure_mutex());
  if (!SLUICE_TRY(is_current(stub.key.name))) {
    SLUICE_TRY(disk.remove(unfinished));
    return false;
  }
  SLUICE_TRY(disk.rename(unfinished, context.path(stub.key.name, Layout::kStubSuffix)));
  lock.unlock();
  SLUICE_TRY(disk.sync_directory(context.directory()));
  hold(stub, /*is_local=*/true);
  return true;
}

Result<bool> Holdings::evict(const Bucket& bucket, Segment& segment) {
  const SegmentContext& context = *log_.context();
  io::Disk& disk = context.stream->disk;
  const SegmentName& name = segment.name();
  const std::optional<Stub> stub = SLUICE_TRY(context.source->read_stub(context.partition, name));
  if (!stub || !SLUICE_TRY(stub->is_in(bucket.store, bucket.stop))) return false;
  // An earlier writer may have died before the stub's name was durable.
  SLUICE_TRY(disk.sync_directory(context.directory()));
  // Before, for one whose listing could miss both files; after, for one that has the log open.
  SLUICE_TRY(tell_observers());
  SLUICE_TRY(remove_if_present(disk, context.path(name)));
  segment.close_if_evicted();
  SLUICE_TRY(remove_if_present(disk, context.path(name, Layout::kIndexSuffix)));
  held_.at(name).is_local = false;
  SLUICE_TRY(tell_observers());
  return true;
}

Result<> Holdings::tell_observers() const {
  const std::scoped_lock lock(log_.structure_mutex());
  log_.raise_revision();
  SLUICE_TRY(log_.publish());
  return {};
}

Result<std::uint64_t> Holdings::drop_stubs_of_local() {
  std::uint64_t end_offset = 0;
  for (const auto& segment : snapshot_.sealed()) {
    if (!held_.contains(segment->name()) || !SLUICE_TRY(segment->is_local())) continue;
    SLUICE_TRY(drop_stub(segment->name()));
    end_offset = end_offset_of(*segment);
  }
  return end_offset;
}

Result<> Holdings::drop_stub(const SegmentName& name) {
  const SegmentContext& context = *log_.context();
  io::Disk& disk = context.stream->disk;
  // An eviction that failed may have removed it after all.
  if (!SLUICE_TRY(context.source->has_file(context.partition, name, Layout::kLogSuffix))) {
    held_.at(name).is_local = false;
    return {};
  }
  SLUICE_TRY(remove_if_present(disk, context.path(name, Layout::kStubSuffix)));
  held_.erase(name);
  SLUICE_TRY(disk.sync_directory(context.directory()));
  return {};
}

bool Holdings::has_evicted() const {
  return !std::ranges::all_of(held_ | std::views::values, &Held::is_local);
}

Result<std::map<SegmentName, std::optional<std::uint64_t>>> Holdings::durable_tokens() const {
  const SegmentContext& context = *log_.context();
  std::map<SegmentName, std::optional<std::uint64_t>> tokens;
  const SegmentListing listing = SLUICE_TRY(list_segments(context));
  if (!listing.logs.empty()) SLUICE_TRY(context.stream->disk.sync_directory(context.directory()));
  for (const SegmentName& name : listing.stubs) tokens[name];
  for (const auto& [name, held] : held_) tokens[name] = held.listed.key.token;
  return tokens;
}

}  // namespace sluice::engine
