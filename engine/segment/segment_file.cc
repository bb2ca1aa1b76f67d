#include "engine/segment/segment_file.h"

#include <utility>

#include "engine/base/file_window.h"

namespace sluice::engine {

Result<SegmentFile> SegmentFile::open(const SegmentContext& context, const SegmentName& name) {
  return from(context, name, SLUICE_TRY(context.source->open_log(context.partition, name)));
}

Result<SegmentFile> SegmentFile::from(const SegmentContext& context, const SegmentName& name,
                                      std::shared_ptr<io::File> file) {
  StreamContext& stream = *context.stream;
  note_how_it_is_accessed(stream, *file);
  const BadBlocks bad_blocks = stream.bad_blocks;
  FileWindow window(*file, kSegmentHeadersBytes, bad_blocks);
  const auto parsed = parse_segment_header(SLUICE_TRY(window.view(0, kSegmentHeadersBytes)));
  SegmentFile segment{std::move(file), context.partition, name, context.seed()};
  segment.bad_blocks = bad_blocks;
  const std::string& path = segment.file->path();
  if (!parsed) {
    if (parsed.error() == io::EnvelopeFault::kTooNew) return too_new(path);
    stream.notices.add(path + " has a damaged header; its records are found by searching");
    return segment;
  }
  const SegmentHeader& header = parsed->header;
  if (header.stream_id != stream.id || header.partition != context.partition ||
      header.base_offset != name.base_offset) {
    return fail(ErrorCode::kDamaged,
                path + " belongs to another stream, partition or offset; move it back, or away");
  }
  segment.header = header;
  segment.both_headers_intact = parsed->both_intact;
  return segment;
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

}  // namespace sluice::engine
