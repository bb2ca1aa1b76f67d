#include "engine/format/chunk_indexer.h"

#include <bit>
#include <limits>
#include <utility>

#include "filter/expression/value.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kMaxRanges = 8;
// Ranges would take a good part of what a smaller chunk does.
constexpr std::uint32_t kMinBytesForRanges = 2048;

std::optional<double> number_in(const filter::HeaderValue& value) {
  return filter::sql::as_double(filter::sql::from_header(value));
}

}  // namespace

void ChunkIndexer::begin_run(std::int64_t append_time_ns) {
  run_append_time_ns_ = append_time_ns;
  finished_count_ = 0;
}

void ChunkIndexer::finish_run(index::Page& page) {
  using index::ChunkEntry;
  using index::OffsetMap;
  const std::span<const ChunkEntry> chunks = page.chunks();
  const auto overlap = [](const ChunkEntry& one, const ChunkEntry& next) {
    return next.first_delta <= one.last_delta;
  };
  if (chunks.empty() || chunks.back().position_in_run < OffsetMap::kMinRunBytes ||
      std::ranges::adjacent_find(chunks, overlap) == chunks.end()) {
    return;
  }
  const std::uint32_t zone_bytes = OffsetMap::zone_bytes_for(chunks.back());
  const bool has_gaps =
      std::ranges::max(chunks, {}, &ChunkEntry::last_delta).last_delta >= finished_count_;
  by_offset_.resize(finished_count_);
  std::size_t number = 0;
  for (const ChunkEntry& chunk : chunks) {
    const std::uint32_t zone = chunk.position_in_run / zone_bytes;
    for (const std::size_t end = number + chunk.record_count; number < end; ++number) {
      const OffsetMap::Record& record = records_[number];
      by_offset_[has_gaps ? number : record.offset_delta] = {record.time_ns, record.offset_delta,
                                                             zone};
    }
  }
  if (has_gaps) std::ranges::sort(by_offset_, {}, &OffsetMap::Record::offset_delta);
  page.offset_map().add_run(by_offset_, zone_bytes);
}

void ChunkIndexer::begin() {
  records_.resize(finished_count_);
  entry_ = {};
  hashes_.clear();
  tags_.clear();
  keys_.clear();
  has_tombstone_ = false;
  ranges_.clear();
}

void ChunkIndexer::choose_ranges(const StoredRecord& first) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const char* at = first.stored_headers().data();
       at != first.body().data() && ranges_.size() < kMaxRanges;) {
    const Header header = StoredRecord::take_header(at).header;
    if (number_in(for_expression(header.value))) {
      ranges_.push_back({header.name, kInfinity, -kInfinity});
    }
  }
}

// Without the header, an expression would look in the body, so then the range says nothing.
void ChunkIndexer::widen_ranges(const StoredRecord& record) {
  for (const char* at = record.stored_headers().data(); at != record.body().data();) {
    const Header header = StoredRecord::take_header(at).header;
    for (Range& range : ranges_) {
      if (range.records != entry_.record_count || range.name != header.name) continue;
      const filter::HeaderValue value = for_expression(header.value);
      // Counted twice, it is dropped below, and no later header of its name is taken.
      range.records += filter::sql::may_defer_to_body(value) ? 2 : 1;
      if (const std::optional<double> number = number_in(value)) {
        range.low = std::min(range.low, *number);
        range.high = std::max(range.high, *number);
      }
    }
  }
  std::erase_if(ranges_,
                [&](const Range& range) { return range.records != entry_.record_count + 1; });
}

void ChunkIndexer::finish(const ChunkHeader& header, index::Page& page) {
  finished_count_ = records_.size();
  entry_.position_in_run = header.position_in_run;
  entry_.size_bytes = static_cast<std::uint32_t>(chunk_bytes(header.stored_bytes));
  entry_.plain_blocks =
      static_cast<std::uint16_t>(header.plain_bytes / index::ChunkEntry::kPlainBlockBytes);
  if (header.plain_bytes < kMinBytesForRanges) ranges_.clear();
  stored_ranges_.clear();
  for (const Range& range : ranges_) {
    stored_ranges_.push_back({.name_hash = std::to_underlying(filter::hash_tag(range.name)),
                              .low_bits = std::bit_cast<std::uint64_t>(range.low),
                              .high_bits = std::bit_cast<std::uint64_t>(range.high)});
  }
  if (has_tombstone_) keys_.push_back(index::kTombstoneTerm);
  page.add_chunk(entry_, hashes_.distinct(), keys_, stored_ranges_);
  for (std::size_t number = 0; number < tags_.size(); ++number) {
    page.census().add(tags_[number], hashes_.distinct()[number]);
  }
}

}  // namespace sluice::engine
