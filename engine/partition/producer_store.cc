#include "engine/partition/producer_store.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/base/file_window.h"

namespace sluice::engine {
namespace {

// Two copies of the most names, of the greatest length.
constexpr std::uint64_t kMaxProducersFileBytes = std::uint64_t{1} << 30;

Result<std::optional<TableCheckpoint>> read_producers_file(const SegmentContext& context,
                                                           std::uint64_t min_offset) {
  const auto file =
      SLUICE_TRY(open_if_present(context.stream->disk, context.path(Layout::kProducers)));
  if (!file) return std::nullopt;
  const std::uint64_t size_bytes = std::min(SLUICE_TRY(file->size_bytes()), kMaxProducersFileBytes);
  auto checkpoint = parse_producers_file(std::to_underlying(context.seed()),
                                         SLUICE_TRY(file->read_string(0, size_bytes)));
  if (checkpoint && checkpoint->offset < min_offset) checkpoint.reset();
  return checkpoint;
}

}  // namespace

Result<std::optional<TableCheckpoint>> read_table_before(const SegmentContext& context,
                                                         const SegmentFile& segment) {
  if (!segment.header) return std::nullopt;
  const SegmentHeader& header = *segment.header;
  if (header.producers_file_offset != 0) {
    return read_producers_file(context, header.producers_file_offset);
  }
  FileWindow window(*segment.file, SLUICE_TRY(segment.file->size_bytes()), segment.bad_blocks);
  const auto unwrapped = unwrap_segment_marks(
      header, SLUICE_TRY(window.view(kSegmentHeadersBytes, 2 * header.marks_copy_bytes)));
  if (!unwrapped) return std::nullopt;
  TableCheckpoint checkpoint{.offset = header.base_offset, .both_intact = unwrapped->both_intact};
  // A rewritten segment starts with the marks of all that were sealed at the time.
  apply_marks(
      unwrapped->payload,
      segment.was_rewritten() ? std::numeric_limits<std::uint64_t>::max() : header.base_offset,
      checkpoint.producers);
  return checkpoint;
}

Result<ProducerTable> load_producers(const SegmentContext& context,
                                     SegmentList::Segments segments) {
  ProducerTable producers;
  std::size_t first = segments.size();
  while (first > 0) {
    const auto segment = SLUICE_TRY(segments[--first]->open());
    if (auto checkpoint = SLUICE_TRY(read_table_before(context, segment->file()))) {
      producers = std::move(checkpoint->producers);
      break;
    }
    const std::optional<SegmentHeader>& header = segment->file().header;
    context.stream->notices.add("the producer marks " +
                                (header && header->producers_file_offset != 0
                                     ? "in " + context.path(Layout::kProducers)
                                     : "at the start of " + segments[first]->path()) +
                                " are damaged; they are rebuilt from the earlier segments, if any");
  }
  const auto apply_page = [&](const index::SegmentIndex::Found& page, std::string_view marks) {
    apply_marks(marks, page.summary.end.offset, producers);
    return true;
  };
  for (const auto& segment : segments.subspan(first)) {
    const auto open = SLUICE_TRY(segment->open());
    SLUICE_TRY(open->for_each_page_of_marks(0, apply_page));
  }
  return producers;
}

Result<> write_producers_file(const SegmentContext& context, std::uint64_t offset,
                              const ProducerTable& producers) {
  return replace_file(context.stream->disk, context.directory(), context.path(Layout::kProducers),
                      encode_producers_file(std::to_underlying(context.seed()), offset, producers),
                      io::Caching::kCached);
}

}  // namespace sluice::engine
