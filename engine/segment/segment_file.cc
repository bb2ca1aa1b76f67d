#include "engine/segment/segment_file.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "engine/segment/file_window.h"

namespace sluice::engine {

Result<SegmentFile> SegmentFile::open(StreamContext& stream, std::uint32_t partition,
                                      std::uint64_t base_offset) {
  const std::string path = stream.layout.segment(partition, base_offset, Layout::kLogSuffix);
  return from(stream, partition, base_offset,
              SLUICE_TRY(stream.disk.open(path, io::Access::kRead, io::Caching::kDirect)));
}

Result<SegmentFile> SegmentFile::from(StreamContext& stream, std::uint32_t partition,
                                      std::uint64_t base_offset, std::shared_ptr<io::File> file) {
  note_how_it_is_accessed(stream, *file);
  const BadBlocks bad_blocks = stream.bad_blocks;
  FileWindow window(*file, kSegmentHeadersBytes, bad_blocks);
  const auto parsed = parse_segment_header(SLUICE_TRY(window.view(0, kSegmentHeadersBytes)));
  SegmentFile segment{std::move(file), partition, base_offset, chunk_seed(stream.id, partition)};
  segment.bad_blocks = bad_blocks;
  const std::string& path = segment.file->path();
  if (!parsed) {
    if (parsed.error() == io::EnvelopeFault::kTooNew) return too_new(path);
    stream.notices.add(path + " has a damaged header; its records are found by searching");
    return segment;
  }
  const SegmentHeader& header = parsed->header;
  if (header.stream_id != stream.id || header.partition != partition ||
      header.base_offset != base_offset) {
    return fail(ErrorCode::kDamaged,
                path + " belongs to another stream, partition or offset; move it back, or away");
  }
  segment.header = header;
  segment.both_headers_intact = parsed->both_intact;
  return segment;
}

Result<std::optional<SegmentFile::Marks>> SegmentFile::read_marks() const {
  if (!header) return std::nullopt;
  FileWindow window(*file, SLUICE_TRY(file->size_bytes()), bad_blocks);
  const auto unwrapped = unwrap_segment_marks(
      *header, SLUICE_TRY(window.view(kSegmentHeadersBytes, 2 * header->marks_copy_bytes)));
  if (!unwrapped) return std::nullopt;
  Marks marks{.both_intact = unwrapped->both_intact};
  apply_marks(unwrapped->payload, marks.producers);
  return marks;
}

bool is_being_swapped(StreamContext& stream, std::uint32_t partition, std::uint64_t base_offset) {
  return stream.disk.size_bytes(stream.layout.segment(partition, base_offset, Layout::kMergeSuffix))
      .has_value();
}

void note_how_it_is_accessed(StreamContext& stream, const io::File& file) {
  if (!file.why_not_direct().empty()) {
    stream.notices.add(stream.layout.directory() + " uses the page cache in place of O_DIRECT: " +
                       std::string(file.why_not_direct()));
  } else if (file.alignment_bytes() > io::kMinAlignmentBytes) {
    stream.notices.add(stream.layout.directory() + " uses direct I/O in blocks of " +
                       std::to_string(file.alignment_bytes()) + " bytes, as its file system asks");
  }
}

Result<SegmentListing> list_segments(StreamContext& stream, std::uint32_t partition) {
  SegmentListing listing;
  auto names = stream.disk.list(stream.layout.partition(partition));
  if (!names && names.error().number == ENOENT) return listing;
  const std::vector<std::string> found = SLUICE_TRY(std::move(names));
  for (const std::string& name : found) {
    if (const auto base = Layout::base_offset_of(name, Layout::kLogSuffix)) {
      listing.logs.push_back(*base);
    } else if (const auto indexed = Layout::base_offset_of(name, Layout::kIndexSuffix)) {
      listing.indexes.push_back(*indexed);
    } else if (const auto marked = Layout::base_offset_of(name, Layout::kMergeSuffix)) {
      listing.merge_marks.push_back(*marked);
    }
    listing.has_unfinished_files |= name == Layout::kUnfinished || name == Layout::kRewrittenLog ||
                                    name == Layout::kRewrittenIndex;
  }
  std::ranges::sort(listing.logs);
  std::ranges::sort(listing.indexes);
  for (const std::uint64_t marked : listing.merge_marks) {
    if (!std::ranges::binary_search(listing.logs, marked)) continue;
    const SegmentFile merged = SLUICE_TRY(SegmentFile::open(stream, partition, marked));
    const auto first = std::ranges::upper_bound(listing.logs, marked);
    const auto end = std::lower_bound(first, listing.logs.end(),
                                      merged.header ? merged.header->rewritten_end_offset : 0);
    listing.merged_logs.insert(listing.merged_logs.end(), first, end);
    listing.logs.erase(first, end);
  }
  return listing;
}

std::span<const std::uint64_t> untrimmed(std::span<const std::uint64_t> base_offsets,
                                         std::uint64_t first_offset) {
  const auto after = std::ranges::upper_bound(base_offsets, first_offset);
  return after == base_offsets.begin() ? base_offsets
                                       : std::span(std::prev(after), base_offsets.end());
}

}  // namespace sluice::engine
