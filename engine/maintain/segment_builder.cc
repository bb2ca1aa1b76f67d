#include "engine/maintain/segment_builder.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "engine/base/access.h"
#include "engine/directory/files.h"
#include "engine/maintain/sweep.h"
#include "engine/partition/producer_store.h"
#include "engine/read/viewed_record.h"
#include "filter/expression/tagging.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kRewrittenRunBytes = std::size_t{1} << 20;
// Each further tag splits the groups of those before it, so they need room.
constexpr std::size_t kSeveralTagsRunBytes = std::size_t{12} << 20;
// As it is stored, unless a reader would have to decompress more than the second.
constexpr std::size_t kArchivedRunBytes = kSeveralTagsRunBytes;
constexpr std::size_t kMaxArchivedRunPlainBytes = std::size_t{48} << 20;
constexpr std::size_t kMaxLoneIds = 65'536;  // In one run.
constexpr std::size_t kMaxWriteBytes = std::size_t{1280} << 10;
constexpr std::uint64_t kMaxRunOffsets = std::numeric_limits<std::uint32_t>::max();
// Far more than any segment has stood for, so a name or a header that claims it is wrong.
constexpr std::uint64_t kMaxSegmentOffsets = std::uint64_t{1} << 42;

}  // namespace

Result<std::unique_ptr<SegmentBuilder>> SegmentBuilder::start(
    PartitionLog& log, std::uint64_t base_offset, Codec codec,
    std::optional<ProducerTable> producers) {
  std::unique_ptr<SegmentBuilder> builder(new SegmentBuilder(log, codec, kRewriting));
  SLUICE_TRY(builder->prepare_header(base_offset, std::move(producers)));
  SLUICE_TRY(builder->open_files());
  return builder;
}

Result<std::unique_ptr<SegmentBuilder>> SegmentBuilder::start_mending(PartitionLog& log,
                                                                      std::uint64_t base_offset) {
  std::unique_ptr<SegmentBuilder> builder(new SegmentBuilder(log, Codec::kNone, kMending));
  SLUICE_TRY(builder->prepare_header(base_offset, std::nullopt));
  SLUICE_TRY(builder->open_files());
  return builder;
}

Result<> SegmentBuilder::open_files() {
  SLUICE_TRY(remove_files(context_, names_));
  file_ = SLUICE_TRY(
      stream_.disk.open(context_.path(names_.log), io::Access::kReplace, io::Caching::kDirect));
  index_file_ = SLUICE_TRY(
      stream_.disk.open(context_.path(names_.index), io::Access::kReplace, io::Caching::kCached));
  return {};
}

Result<> SegmentBuilder::prepare_header(std::uint64_t base_offset,
                                        std::optional<ProducerTable> producers) {
  const Snapshot snapshot = SLUICE_TRY(log_.snapshot());
  header_ = {.stream_id = stream_.id,
             .generation = index::Generation{stream_.runtime.random()},
             .base_offset = base_offset,
             .partition = log_.partition(),
             .earlier_age_ns = stream_.clock.read().age_ns};
  const auto first = snapshot.stretch_at(base_offset).segment;
  if (const auto old = first ? SLUICE_TRY(first->header()) : std::nullopt) {
    header_.append_time_ns = old->append_time_ns;
    header_.earlier_max_time_ns = old->earlier_max_time_ns;
    header_.clock_skew_ns = old->clock_skew_ns;
    header_.earlier_age_ns = old->earlier_age_ns;
    header_.earlier_append_time_ns = old->earlier_append_time_ns;
  }
  if (base_offset == 0) header_.earlier_max_time_ns = index::kEarliestNs;
  if (producers) {
    producers_ = *std::move(producers);
  } else {
    SLUICE_TRY(take_marks_of_sealed(snapshot));
  }
  encode_segment_start(header_, producers_);
  tail_.end = header_.start();
  index_ = context_.make_index(header_.generation, header_.start());
  return {};
}

// A producer's last record may be dropped, so the marks of every sealed segment are needed. Only
// the last segment starts with none that a truncation has taken back.
Result<> SegmentBuilder::take_marks_of_sealed(const Snapshot& snapshot) {
  const auto last = SLUICE_TRY(snapshot.segments.last().open());
  if (last->file().header)
    header_.producers_file_offset = last->file().header->producers_file_offset;
  if (header_.producers_file_offset != 0) return {};
  auto table = SLUICE_TRY(read_table_before(context_, last->file()));
  producers_ =
      table ? std::move(table->producers) : SLUICE_TRY(load_producers(context_, snapshot.sealed()));
  return {};
}

SegmentBuilder::~SegmentBuilder() {
  // Once the stream is closed, files of these names are the next writer's.
  if (stream_.may_write()) std::ignore = io::insist([&] { return remove_files(context_, names_); });
}

Result<> SegmentBuilder::remove_leftovers(const SegmentContext& context) {
  SLUICE_TRY(remove_files(context, kRewriting));
  return remove_files(context, kMending);
}

Result<> SegmentBuilder::remove_files(const SegmentContext& context, FileNames names) {
  SLUICE_TRY(remove_if_present(context.stream->disk, context.path(names.log)));
  return remove_if_present(context.stream->disk, context.path(names.index));
}

Result<> SegmentBuilder::begin_epoch(std::uint64_t offset, std::uint32_t epoch) {
  if (epoch == epoch_) return {};
  SLUICE_TRY(write_runs_up_to(offset));
  epoch_ = epoch;
  return {};
}

void SegmentBuilder::make_runs_for_archive() {
  archived_run_bytes_ = codec_ == Codec::kNone ? kArchivedRunBytes : kMaxArchivedRunPlainBytes;
}

// Records that share an id stay in one run, so that a truncation among them is noticed.
Result<> SegmentBuilder::make_room(std::uint64_t offset) {
  const std::size_t usual_bytes = most_tags_ > 1 ? kSeveralTagsRunBytes : kRewrittenRunBytes;
  const bool is_full = staged_.size() >= (most_tags_ > 0 ? archived_run_bytes_.value_or(usual_bytes)
                                                         : usual_bytes) ||
                       lone_ids_ >= kMaxLoneIds;
  if ((is_full && offset >= last_id_end_offset_) || offset - tail_.end.offset >= kMaxRunOffsets) {
    return write_runs_up_to(offset);
  }
  return {};
}

void SegmentBuilder::note_id(const RecordId& id) {
  ids_[id.producer].add(id.span, id.token);
  last_id_end_offset_ = id.span.end_offset();
}

Result<> SegmentBuilder::add_id_alone(const RecordId& id) {
  SLUICE_TRY(make_room(id.span.first_offset));
  note_id(id);
  ++lone_ids_;
  return {};
}

Result<> SegmentBuilder::add(const RecordView& record, const std::optional<RecordId>& id) {
  SLUICE_TRY(make_room(record.offset()));
  if (id) note_id(*id);
  append_time_ns_ = record.append_time().time_since_epoch().count();
  const std::size_t position = staged_.size();
  const auto stored =
      StoredRecord::before_body(record.body().begin(), detail::Access::locator(record));
  stored.copy_with_append_time(append_time_ns_, staged_);
  const std::span<const std::string_view> tags = stored.tags(tags_);
  most_tags_ = std::max(most_tags_, tags.size());
  for (const std::string_view tag : tags) {
    if (const std::string_view field = filter::field_of(tag); !field.empty())
      fields_seen_.add(field);
  }
  records_.push_back({position, staged_.size() - position,
                      static_cast<std::uint32_t>(record.offset() - tail_.end.offset),
                      tags.empty() ? filter::TagHash{} : filter::hash_tag(tags.front())});
  return {};
}

// Runs cover every offset, those of dropped records too, so that a gap still means damage.
Result<> SegmentBuilder::write_runs_up_to(std::uint64_t end_offset) {
  if (end_offset > base_offset() && end_offset - base_offset() > kMaxSegmentOffsets) {
    return fail(ErrorCode::kDamaged,
                context_.path(SegmentName{base_offset()}) +
                    " claims more offsets than a segment can have, and is not rewritten");
  }
  while (tail_.end.offset < end_offset) {
    SLUICE_TRY(write_run(
        static_cast<std::uint32_t>(std::min(end_offset - tail_.end.offset, kMaxRunOffsets))));
  }
  return {};
}

// By reading the records, so that it rests on no producer's promise, and needs none.
filter::FieldSet SegmentBuilder::find_tagged_fields() {
  if (fields_seen_.empty() || records_.empty()) return {};
  staged_.append(filter::kBodyPaddingBytes, ' ');
  filter::TaggingAudit audit(fields_seen_);
  for (const Staged& record : records_) {
    const StoredRecord stored(staged_.data() + record.position);
    audit.check(ViewedRecord(detail::Access::view(stored.body(), stored.locator(), 0, 0), tags_));
  }
  return audit.tagged();
}

Result<std::size_t> SegmentBuilder::write_some(std::size_t max_bytes) {
  const std::string_view piece = unwritten_.substr(0, max_bytes);
  SLUICE_TRY(file_->write(unwritten_position_, piece));
  unwritten_.remove_prefix(piece.size());
  unwritten_position_ += piece.size();
  log_.counters().rewritten_bytes.add(piece.size());
  return piece.size();
}

Result<> SegmentBuilder::write_rest() {
  while (has_unwritten_bytes()) SLUICE_TRY(write_some(kMaxWriteBytes));
  return {};
}

Result<> SegmentBuilder::write_run(std::uint32_t offset_count) {
  SLUICE_TRY(write_rest());
  encoder_.expect(std::exchange(most_tags_, 0), find_tagged_fields());
  for (const Staged& record : records_) {
    encoder_.add(std::string_view(staged_).substr(record.position, record.size_bytes),
                 record.offset_delta, record.first_tag);
  }
  std::string stored_ids;
  encode_run_ids(std::exchange(ids_, {}), tail_.end.offset, stored_ids);
  const RunStamp stamp{offset_count, epoch_, append_time_ns_, tail_.end.offset, stored_ids};
  RunSink sink(header_, tail_, file_->alignment_bytes());
  const std::size_t size_bytes = sink.prepare(encoder_, stamp, codec_, next_packing());
  SLUICE_TRY(reserve_buffer(size_bytes));
  const PlacedRun run = sink.place(encoder_, stamp, buffer_->bytes());
  unwritten_ = {run.blocks.data(), run.blocks.size()};
  unwritten_position_ = run.position;
  if (archived_run_bytes_ && staged_.size() >= *archived_run_bytes_) {
    archived_run_bytes_ = std::clamp(staged_.size() * kArchivedRunBytes / size_bytes,
                                     kArchivedRunBytes, kMaxArchivedRunPlainBytes);
  }
  encoder_.clear();
  staged_.clear();
  records_.clear();
  lone_ids_ = 0;
  return add_to_index(run.page);
}

Result<bool> SegmentBuilder::add_runs(std::span<const RunContent> runs) {
  SLUICE_TRY(write_runs_up_to(runs.front().identity.first_offset));
  SLUICE_TRY(write_rest());
  RunSink sink(header_, tail_, file_->alignment_bytes());
  SLUICE_TRY(reserve_buffer(sink.prepare(runs, next_packing())));
  RunIndexer indexer;
  const auto placed = sink.place(runs, indexer, tail_.end.offset, buffer_->bytes());
  if (!placed) return false;
  unwritten_ = {placed->blocks.data(), placed->blocks.size()};
  unwritten_position_ = placed->position;
  append_time_ns_ = runs.back().identity.append_time_ns;
  for (const index::Page& run : placed->pages) SLUICE_TRY(add_to_index(run));
  return true;
}

// The first run leaves the header's block alone, since that is written last.
Packing SegmentBuilder::next_packing() const {
  return tail_.end == header_.start() ? Packing::kStartNextBlock : Packing::kShareLastBlock;
}

Result<> SegmentBuilder::reserve_buffer(std::size_t size_bytes) {
  if (buffer_ && buffer_->size_bytes() >= size_bytes) return {};
  buffer_ = SLUICE_TRY(io::Buffer::map(size_bytes + std::min(size_bytes, kRewrittenRunBytes)));
  return {};
}

Result<> SegmentBuilder::add_to_index(const index::Page& run) {
  index_->append(run);
  const std::uint64_t end_offset = run.summary().end.offset;
  if (index_->has_page_to_store(end_offset)) SLUICE_TRY(index_->store(*index_file_, end_offset));
  return {};
}

Result<> SegmentBuilder::finish_files(std::uint64_t end_offset) {
  SLUICE_TRY(write_runs_up_to(end_offset));
  SLUICE_TRY(write_rest());
  if (end_offset > base_offset()) header_.rewritten_end_offset = end_offset;
  header_.append_time_ns = std::max(header_.append_time_ns, append_time_ns_);
  SLUICE_TRY(write_padded(*file_, 0, encode_segment_start(header_, producers_)));
  SLUICE_TRY(file_->sync());
  SLUICE_TRY(index_->store_all(*index_file_));
  SLUICE_TRY(index_file_->sync());
  return {};
}

Result<bool> SegmentBuilder::swap_in(std::uint64_t end_offset, const Dropped& dropped) {
  SLUICE_TRY(finish_files(end_offset));
  const std::scoped_lock lock(log_.structure_mutex());
  const auto first = SLUICE_TRY(log_.snapshot()).stretch_at(base_offset()).segment;
  if (!first || first->base_offset() != base_offset()) return false;
  // An earlier swap may have failed before it was durable, and this one may drop a tombstone
  // because of it.
  SLUICE_TRY(sweep(log_));
  const SegmentName name{base_offset(), log_.begin_swap(dropped), end_offset};
  const Result<> renamed = without_exceptions([&] { return rename_files(name); });
  log_.end_swap(renamed ? std::optional(name) : std::nullopt, dropped);
  if (!renamed) log_.unused_files().push_back(name.file_name(Layout::kIndexSuffix));
  SLUICE_TRY(log_.publish());
  SLUICE_TRY(renamed);
  SLUICE_TRY(sweep(log_));
  return true;
}

// The name's revision is one that the state file does not have yet. So whoever finds the two at
// odds knows that the state is from before the cut.
Result<> SegmentBuilder::cut_in(std::uint64_t end_offset) {
  header_.epoch = SLUICE_TRY(log_.state()).epoch + 1;
  SLUICE_TRY(finish_files(end_offset));
  const std::scoped_lock lock(log_.structure_mutex());
  SLUICE_TRY(sweep(log_));
  const PartitionState state = SLUICE_TRY(log_.state());
  const SegmentName name{base_offset(), state.revision + 1, header_.rewritten_end_offset, true};
  SLUICE_TRY(rename_files(name));
  log_.cut(name, header_, std::move(index_), std::move(producers_));
  return sweep(log_);
}

// Renaming the log is the one step that counts: its name tells whoever lists the directory which
// segments it replaces. Those stay until a sweep has made the name durable.
Result<> SegmentBuilder::rename_files(const SegmentName& name) {
  // A power cut must not undo the trim of records that the copy leaves out, nor the note that it
  // drops tombstones, nor the revision that its name uses up.
  SLUICE_TRY(log_.publish());
  SLUICE_TRY(stream_.state.sync());
  SLUICE_TRY(stream_.disk.rename(index_file_->path(), context_.path(name, Layout::kIndexSuffix)));
  SLUICE_TRY(stream_.disk.rename(file_->path(), context_.path(name)));
  return {};
}

}  // namespace sluice::engine
