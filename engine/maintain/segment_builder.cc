#include "engine/maintain/segment_builder.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "engine/base/access.h"
#include "engine/directory/files.h"
#include "engine/maintain/sweep.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kRewrittenRunBytes = std::size_t{1} << 20;
constexpr std::uint64_t kMaxRunOffsets = std::numeric_limits<std::uint32_t>::max();
// Far more than any segment has stood for, so a name or a header that claims it is wrong.
constexpr std::uint64_t kMaxSegmentOffsets = std::uint64_t{1} << 42;

}  // namespace

Result<std::unique_ptr<SegmentBuilder>> SegmentBuilder::start(PartitionLog& log,
                                                              std::uint64_t base_offset,
                                                              Codec codec) {
  StreamContext& stream = *log.stream();
  const std::uint32_t partition = log.partition();
  std::unique_ptr<SegmentBuilder> builder(new SegmentBuilder(log, codec));
  // Its runs carry no producer marks, so it starts with those of every sealed segment.
  const auto segments = log.segments();
  builder->producers_ =
      SLUICE_TRY(load_producers(stream, std::span(segments).first(segments.size() - 1)));
  SegmentHeader& header = builder->header_;
  header = {.stream_id = stream.id,
            .generation = index::Generation{stream.runtime.random()},
            .base_offset = base_offset,
            .partition = partition};
  if (const auto first = log.stretch_at(base_offset).segment) {
    const auto open = SLUICE_TRY(first->open());
    if (const std::optional<SegmentHeader>& old = open->file().header) {
      header.append_time_ns = old->append_time_ns;
      header.earlier_max_time_ns = old->earlier_max_time_ns;
    }
  }
  encode_segment_start(header, builder->producers_);
  builder->end_ = header.start();
  builder->index_ = std::make_unique<index::SegmentIndex>(header.generation, header.start());

  SLUICE_TRY(remove_leftovers(stream, partition));
  builder->file_ =
      SLUICE_TRY(stream.disk.open(stream.layout.partition_file(partition, Layout::kRewrittenLog),
                                  io::Access::kReplace, io::Caching::kDirect));
  builder->index_file_ =
      SLUICE_TRY(stream.disk.open(stream.layout.partition_file(partition, Layout::kRewrittenIndex),
                                  io::Access::kReplace, io::Caching::kCached));
  return builder;
}

SegmentBuilder::~SegmentBuilder() { std::ignore = remove_leftovers(stream_, log_.partition()); }

Result<> SegmentBuilder::remove_leftovers(StreamContext& stream, std::uint32_t partition) {
  SLUICE_TRY(remove_if_present(stream.disk,
                               stream.layout.partition_file(partition, Layout::kRewrittenLog)));
  return remove_if_present(stream.disk,
                           stream.layout.partition_file(partition, Layout::kRewrittenIndex));
}

Result<> SegmentBuilder::begin_epoch(std::uint64_t offset, std::uint32_t epoch) {
  if (epoch == epoch_) return {};
  SLUICE_TRY(write_runs_up_to(offset));
  epoch_ = epoch;
  return {};
}

Result<> SegmentBuilder::add(const RecordView& record) {
  if (staged_.size() >= kRewrittenRunBytes || record.offset() - end_.offset >= kMaxRunOffsets) {
    SLUICE_TRY(write_runs_up_to(record.offset()));
  }
  append_time_ns_ = record.append_time().time_since_epoch().count();
  const std::size_t position = staged_.size();
  StoredRecord(detail::Access::stored(record)).copy_with_append_time(append_time_ns_, staged_);
  const Items<std::string_view> tags = record.tags();
  records_.push_back({position, staged_.size() - position,
                      static_cast<std::uint32_t>(record.offset() - end_.offset),
                      tags.empty() ? filter::TagHash{} : filter::hash_tag(*tags.begin())});
  return {};
}

// Runs cover every offset, those of dropped records too, so that a gap still means damage.
Result<> SegmentBuilder::write_runs_up_to(std::uint64_t end_offset) {
  if (end_offset > base_offset() && end_offset - base_offset() > kMaxSegmentOffsets) {
    return fail(ErrorCode::kDamaged,
                stream_.layout.segment(log_.partition(), base_offset(), Layout::kLogSuffix) +
                    " claims more offsets than a segment can have, and is not rewritten");
  }
  while (end_.offset < end_offset) {
    SLUICE_TRY(
        write_run(static_cast<std::uint32_t>(std::min(end_offset - end_.offset, kMaxRunOffsets))));
  }
  return {};
}

Result<> SegmentBuilder::write_run(std::uint32_t offset_count) {
  encoder_.clear();
  for (const Staged& record : records_) {
    encoder_.add(std::string_view(staged_).substr(record.position, record.size_bytes),
                 record.offset_delta, record.first_tag);
  }
  const std::size_t alignment = file_->alignment_bytes();
  const std::size_t used_bytes = tail_block_.size() + encoder_.lay_out({}, codec_);
  const std::size_t size_bytes = io::align_up(used_bytes, alignment);
  if (!buffer_ || buffer_->size_bytes() < size_bytes)
    buffer_ = SLUICE_TRY(io::Buffer::map(2 * size_bytes));

  // The first run leaves the header's block alone, since that is written last.
  const std::uint64_t position =
      end_ == header_.start() ? io::align_up(end_.position, alignment) : end_.position;
  const index::Page page = encoder_.write({.seed = chunk_seed(stream_.id, log_.partition()),
                                           .generation = header_.generation,
                                           .after = end_,
                                           .position = position,
                                           .offset_count = offset_count,
                                           .epoch = epoch_,
                                           .append_time_ns = append_time_ns_,
                                           .flushed_offset = end_.offset},
                                          io::store_bytes(buffer_->data(), tail_block_));
  std::fill(buffer_->data() + used_bytes, buffer_->data() + size_bytes, '\0');
  SLUICE_TRY(file_->write(position - tail_block_.size(), {buffer_->data(), size_bytes}));
  tail_block_.assign(buffer_->data() + io::align_down(used_bytes, alignment),
                     used_bytes % alignment);
  end_ = page.summary().end;
  staged_.clear();
  records_.clear();
  index_->append(page);
  if (index_->has_page_to_store(end_.offset)) SLUICE_TRY(index_->store(*index_file_, end_.offset));
  return {};
}

Result<> SegmentBuilder::finish_files(std::uint64_t end_offset) {
  SLUICE_TRY(write_runs_up_to(end_offset));
  header_.rewritten_end_offset = end_offset;
  header_.append_time_ns = std::max(header_.append_time_ns, append_time_ns_);
  SLUICE_TRY(write_padded(*file_, 0, encode_segment_start(header_, producers_)));
  SLUICE_TRY(file_->sync());
  SLUICE_TRY(index_->store_all(*index_file_));
  SLUICE_TRY(index_file_->sync());
  return {};
}

// Renaming the log is the one step that counts. A mark that is durable before it tells everyone who
// lists the directory to pass over the other segments that it covers, and has whoever sweeps next,
// in this process or a later one, make the rename durable.
Result<bool> SegmentBuilder::swap_in(std::uint64_t end_offset) {
  SLUICE_TRY(finish_files(end_offset));
  const auto path = [&](std::string_view suffix) {
    return stream_.layout.segment(log_.partition(), base_offset(), suffix);
  };
  const std::scoped_lock lock(log_.structure_mutex());
  const PartitionLog::Stretch first = log_.stretch_at(base_offset());
  if (!first.segment || first.segment->base_offset() != base_offset()) return false;
  SLUICE_TRY(
      stream_.disk.open(path(Layout::kMergeSuffix), io::Access::kCreate, io::Caching::kCached));
  // Also for an earlier swap that failed at its end: this one may drop a tombstone because of it.
  SLUICE_TRY(stream_.disk.sync_directory(stream_.layout.partition(log_.partition())));
  log_.expect_rewrite(end_offset);
  SLUICE_TRY(log_.publish());
  // The copy leaves out trimmed records, so a power cut must not undo their trim.
  SLUICE_TRY(stream_.state.sync());
  // So that a crash between the renames leaves no index, which the next writer notices.
  SLUICE_TRY(remove_if_present(stream_.disk, path(Layout::kIndexSuffix)));
  SLUICE_TRY(stream_.disk.rename(file_->path(), path(Layout::kLogSuffix)));
  // If this fails, the index is rebuilt.
  std::ignore = stream_.disk.rename(index_file_->path(), path(Layout::kIndexSuffix));
  log_.note_rewritten(base_offset(), end_offset);
  SLUICE_TRY(log_.publish());
  SLUICE_TRY(sweep(log_));
  return true;
}

}  // namespace sluice::engine
