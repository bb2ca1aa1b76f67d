#include "engine/format/segment_header.h"

#include <utility>

#include "engine/format/run_format.h"
#include "io/support/bytes.h"

namespace sluice::engine {
namespace {

constexpr io::EnvelopeKind kHeaderKind{"SLUICEsg", 2};
constexpr io::EnvelopeKind kMarksKind{"SLUICEpm"};
constexpr std::uint64_t kMaxMarksBytes =
    io::kEnvelopeBytes +
    limits::kMaxProducerNames * (1 + limits::kMaxNameBytes + 2 * sizeof(std::uint64_t));
constexpr std::size_t kVersion1HeaderBytes = offsetof(SegmentHeader, clock_skew_ns);

static_assert(sizeof(SegmentHeader) == 96 && kVersion1HeaderBytes == 64,
              "the stored format changed");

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
  return io::wrap_twice(kHeaderKind, io::bytes_of(header), kSegmentHeaderCopyBytes) +
         io::wrap_twice(kMarksKind, marks, header.marks_copy_bytes);
}

std::expected<ParsedSegmentHeader, io::EnvelopeFault> parse_segment_header(std::string_view bytes) {
  const auto unwrapped = io::unwrap_either(kHeaderKind, bytes, kSegmentHeaderCopyBytes);
  if (!unwrapped) return std::unexpected(unwrapped.error());
  std::string fields(unwrapped->payload);
  const bool is_version_1 = fields.size() == kVersion1HeaderBytes;
  if (is_version_1) fields.resize(sizeof(SegmentHeader));
  io::ByteReader reader(fields);
  auto header = reader.take<SegmentHeader>();
  if (is_version_1) header.earlier_age_ns = header.earlier_append_time_ns = header.append_time_ns;
  if (!reader.ok() || header.marks_copy_bytes > kMaxMarksBytes ||
      header.marks_copy_bytes % kRunAlignmentBytes != 0) {
    return std::unexpected(io::EnvelopeFault::kDamaged);
  }
  return ParsedSegmentHeader{header, unwrapped->both_intact};
}

std::expected<io::Unwrapped, io::EnvelopeFault> unwrap_segment_marks(const SegmentHeader& header,
                                                                     std::string_view bytes) {
  if (header.marks_copy_bytes == 0) return io::Unwrapped{.both_intact = true};
  return io::unwrap_either(kMarksKind, bytes, header.marks_copy_bytes);
}

}  // namespace sluice::engine
