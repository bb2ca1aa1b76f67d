#include "engine/format/segment_header.h"

#include <utility>

#include "engine/format/run_format.h"
#include "io/bytes.h"

namespace sluice::engine {
namespace {

constexpr std::string_view kHeaderMagic = "SLUICEsg";
constexpr std::string_view kMarksMagic = "SLUICEpm";
constexpr std::uint64_t kMaxMarksBytes =
    io::kEnvelopeBytes + limits::kMaxProducerNames * (1 + limits::kMaxNameBytes + sizeof(Mark));

static_assert(sizeof(SegmentHeader) == 64, "the stored format changed");

}  // namespace

index::Boundary SegmentHeader::start() const {
  return {.position = kSegmentHeadersBytes + 2 * marks_copy_bytes,
          .offset = base_offset,
          .link = std::to_underlying(generation) | 1};
}

std::string encode_segment_start(SegmentHeader& header, const ProducerTable& producers) {
  const std::string marks = encode_marks(producers);
  header.marks_copy_bytes =
      marks.empty() ? 0 : io::align_up(io::kEnvelopeBytes + marks.size(), kRunAlignmentBytes);
  return io::wrap_twice(kHeaderMagic, io::bytes_of(header), kSegmentHeaderCopyBytes) +
         io::wrap_twice(kMarksMagic, marks, header.marks_copy_bytes);
}

std::expected<ParsedSegmentHeader, io::EnvelopeFault> parse_segment_header(std::string_view bytes) {
  const auto unwrapped = io::unwrap_either(kHeaderMagic, bytes, kSegmentHeaderCopyBytes);
  if (!unwrapped) return std::unexpected(unwrapped.error());
  io::ByteReader reader(unwrapped->payload);
  const auto header = reader.take<SegmentHeader>();
  if (!reader.ok() || header.marks_copy_bytes > kMaxMarksBytes ||
      header.marks_copy_bytes % kRunAlignmentBytes != 0) {
    return std::unexpected(io::EnvelopeFault::kDamaged);
  }
  return ParsedSegmentHeader{header, unwrapped->both_intact};
}

std::expected<io::Unwrapped, io::EnvelopeFault> unwrap_segment_marks(const SegmentHeader& header,
                                                                     std::string_view bytes) {
  if (header.marks_copy_bytes == 0) return io::Unwrapped{.both_intact = true};
  return io::unwrap_either(kMarksMagic, bytes, header.marks_copy_bytes);
}

}  // namespace sluice::engine
