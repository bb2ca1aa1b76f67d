// What a segment starts with: its header twice, then twice the producer marks from before it,
// unless they are too many.
#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <string_view>

#include "engine/format/producer_table.h"
#include "index/entries.h"
#include "index/index_file.h"
#include "io/envelope.h"

namespace sluice::engine {

inline constexpr std::size_t kSegmentHeaderCopyBytes = 128;
inline constexpr std::size_t kSegmentHeadersBytes = 2 * kSegmentHeaderCopyBytes;

struct SegmentHeader {
  std::uint64_t stream_id = 0;
  index::Generation generation{};
  std::uint64_t base_offset = 0;
  // The partition's latest when the segment began, so that they outlive earlier segments.
  std::int64_t append_time_ns = index::kEarliestNs;
  std::uint32_t epoch = 0;
  std::uint32_t partition = 0;
  std::uint64_t marks_copy_bytes = 0;  // 0 if there are no marks.
  // 0 unless it was made by a rewrite: then it stands for all segments that begin before this.
  std::uint64_t rewritten_end_offset = 0;
  // No record of an earlier segment has a later time. kLatestNs if damage has left that unknown.
  std::int64_t earlier_max_time_ns = index::kLatestNs;

  // The fields below are new in version 2.
  // A record's append time, less this, is when it was appended by the stream's AgeClock.
  std::int64_t clock_skew_ns = 0;
  // By the AgeClock, no record of an earlier segment was appended after this.
  std::int64_t earlier_age_ns = index::kEarliestNs;
  // If not 0, its marks are in the producers file, which is as of this offset or a later one.
  std::uint64_t producers_file_offset = 0;
  // No record of an earlier segment has a later append time. Unlike `append_time_ns`, it stays
  // where it is when the clock goes back.
  std::int64_t earlier_append_time_ns = index::kEarliestNs;

  // Where its runs begin.
  index::Boundary start() const;
};

// Fills in `header.marks_copy_bytes`.
std::string encode_segment_start(SegmentHeader& header, const ProducerTable& producers);

struct ParsedSegmentHeader {
  SegmentHeader header;
  bool both_intact = false;
};

std::expected<ParsedSegmentHeader, io::EnvelopeFault> parse_segment_header(std::string_view bytes);

// `bytes` are those between the headers and the first run.
std::expected<io::Unwrapped, io::EnvelopeFault> unwrap_segment_marks(const SegmentHeader& header,
                                                                     std::string_view bytes);

}  // namespace sluice::engine
