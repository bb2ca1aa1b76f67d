#include "engine/read/decoder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/base/access.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kWordBits = 64;
// GCC calls a pointer to the member instead of inlining it.
constexpr auto kOffsetOf = [](const RecordView& view) { return view.offset(); };

bool is_within(const index::TimeBounds& bounds, const StoredRecord& record,
               const RunIdentity& run) {
  const std::int64_t append_time_ns = record.append_time_ns(run.append_time_ns);
  const std::int64_t time_ns = record.time_ns(append_time_ns);
  return bounds.admits(time_ns, time_ns, append_time_ns);
}

// Empty unless all of it was read.
std::string_view bytes_of_chunk(const Window& window, const PlannedChunk& planned) {
  const index::ChunkEntry& entry = planned.entry;
  if (entry.lost()) return {};
  if (!planned.extent) return {planned.cached, entry.size_bytes};
  const Extent& extent = window.extents[*planned.extent];
  if (planned.position_in_extent + entry.size_bytes > extent.filled_bytes) return {};
  return {window.buffer->data() + extent.position_in_buffer + planned.position_in_extent,
          entry.size_bytes};
}

// The chunk, if it claims to be the one that the index means. Its checksum is not yet checked.
std::optional<Chunk> find_planned(const Window& window, const PlannedChunk& planned) {
  const index::ChunkEntry& entry = planned.entry;
  const std::string_view bytes = bytes_of_chunk(window, planned);
  const std::optional<ChunkHeader> header = peek_chunk(bytes);
  const bool expected =
      header && header->kind == ChunkKind::kRecords &&
      chunk_bytes(header->stored_bytes) == bytes.size() &&
      header->run.first_offset == planned.run_first_offset &&
      header->run.epoch == planned.run_epoch && header->position_in_run == entry.position_in_run &&
      header->record_count == entry.record_count &&
      header->plain_bytes / index::ChunkEntry::kPlainBlockBytes == entry.plain_blocks;
  if (!expected) return std::nullopt;
  return Chunk{*header, bytes.substr(sizeof(ChunkHeader), header->stored_bytes)};
}

// For a chunk that has been located.
bool is_intact(const Window& window, const PlannedChunk& planned) {
  return is_sealed_chunk(bytes_of_chunk(window, planned), window.segment->file().seed);
}

// Any other chunk is checked just before it is filtered, which then finds it in the CPU's cache.
bool is_needed_early(const Window& window, const Chunk& chunk) {
  return window.from.seek || chunk.header.codec != Codec::kNone;
}

}  // namespace

Decoded Decoder::decode(Window& window, std::uint32_t partition) {
  Decoded decoded;
  std::size_t max_records = 0;
  chunks_.clear();
  for (const PlannedChunk& planned : window.chunks) {
    std::optional<Chunk>& chunk = chunks_.emplace_back(find_planned(window, planned));
    if (chunk && is_needed_early(window, *chunk) && !is_intact(window, planned)) chunk.reset();
    if (chunk) max_records += chunk->header.record_count;
    if (!planned.entry.lost()) ++decoded.chunks_read;
  }
  decoded.storage = std::make_shared<SliceStorage>();
  inflate_chunks(*decoded.storage);
  first_offset_ = window.from.offset;
  end_offset_ = window.end_offset;
  if (window.from.seek) {
    decoded.start_offset = find_start(window);
    first_offset_ = decoded.start_offset.value_or(end_offset_);
  }

  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  decoded.storage->views = std::make_unique_for_overwrite<RecordView[]>(max_records);
  RecordView* const begin = decoded.storage->views.get();
  RecordView* group = begin;
  RecordView* end = begin;
  const auto fails_condition = [&](const RecordView& view) { return !condition_->holds_for(view); };
  for (std::size_t number = 0; number < chunks_.size(); ++number) {
    const PlannedChunk& planned = window.chunks[number];
    const std::optional<Chunk>& chunk = chunks_[number];
    const bool intact = chunk && (is_needed_early(window, *chunk) || is_intact(window, planned));
    if (RecordView* filtered = intact ? filter_chunk(*chunk, planned, end) : nullptr) {
      end = condition_ ? std::remove_if(end, filtered, fails_condition) : filtered;
    } else {
      const std::uint64_t from =
          std::max(planned.run_first_offset + planned.entry.first_delta, window.from.offset);
      const std::uint64_t to =
          std::min(planned.run_first_offset + planned.entry.last_delta + 1, end_offset_);
      decoded.losses.push_back(
          {partition, from, to, std::min<std::uint64_t>(planned.entry.record_count, to - from)});
    }
    if (planned.ends_group) sort({std::exchange(group, end), end});
  }
  std::ranges::sort(decoded.losses, {}, &Loss::first_offset);

  decoded.records = {begin, end};
  decoded.bloom_false_positives = std::exchange(false_positives_, 0);
  decoded.storage->buffers = std::move(window.cached_writes);
  if (window.buffer) decoded.storage->buffers.push_back(std::move(window.buffer));
  decoded.storage->size_bytes += max_records * sizeof(RecordView);
  for (const auto& buffer : decoded.storage->buffers)
    decoded.storage->size_bytes += buffer->size_bytes();
  return decoded;
}

void Decoder::inflate_chunks(SliceStorage& storage) {
  const auto is_compressed = [](const std::optional<Chunk>& chunk) {
    return chunk && chunk->header.codec != Codec::kNone;
  };
  std::size_t total_bytes = 0;
  for (const std::optional<Chunk>& chunk : chunks_)
    total_bytes += is_compressed(chunk) ? chunk->header.plain_bytes : 0;
  total_bytes += io::Buffer::kPaddingBytes;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  storage.inflated = std::make_unique_for_overwrite<char[]>(total_bytes);
  storage.size_bytes += total_bytes;
  char* to = storage.inflated.get();
  for (std::optional<Chunk>& chunk : chunks_) {
    if (!is_compressed(chunk)) continue;
    const std::span<char> plain(std::exchange(to, to + chunk->header.plain_bytes),
                                chunk->header.plain_bytes);
    if (!inflate(*chunk, codecs_, plain)) chunk.reset();
  }
}

std::optional<std::uint64_t> Decoder::find_start(const Window& window) const {
  const index::TimeBounds& seek = *window.from.seek;
  std::uint64_t start = end_offset_;
  for (std::size_t number = 0; number < chunks_.size(); ++number) {
    const PlannedChunk& planned = window.chunks[number];
    if (planned.entry.max_time_ns < seek.min_time_ns) continue;
    if (!chunks_[number]) {
      // If its entry promises the time, the start may be anywhere in it.
      if (planned.entry.lost()) continue;
      start =
          std::clamp(planned.run_first_offset + planned.entry.first_delta, first_offset_, start);
      continue;
    }
    const RunIdentity& run = chunks_[number]->header.run;
    for_each_record(*chunks_[number], [&](const StoredRecord& record) {
      const std::uint64_t offset = run.first_offset + record.header().offset_delta;
      if (offset >= first_offset_ && is_within(seek, record, run)) {
        start = std::min(start, offset);
      }
    });
  }
  return start < end_offset_ ? std::optional(start) : std::nullopt;
}

RecordView* Decoder::filter_chunk(const Chunk& chunk, const PlannedChunk& planned, RecordView* to) {
  const RunIdentity run = chunk.header.run;
  const bool check_tags = !wanted_tags_.matches_everything();
  const bool check_keys = !wanted_keys_.matches_everything();
  const bool check_times = !times_.admits_everything();
  const std::uint64_t first_offset = first_offset_;
  const std::uint64_t end_offset = end_offset_;
  bool tags_matched = false;
  const bool well_formed = for_each_record(chunk, [&](const StoredRecord& record) {
    if (check_tags && !wanted_tags_.matches(record.tags(tags_))) return;
    tags_matched = true;
    const std::uint64_t offset = run.first_offset + record.header().offset_delta;
    if (offset < first_offset || offset >= end_offset) return;
    if (check_times && !is_within(times_, record, run)) return;
    if (check_keys) {
      const std::optional<std::string_view> key = record.key();
      if (!key || !wanted_keys_.matches({&*key, 1})) return;
    }
    *to++ = detail::Access::view(record.body(), record.locator(), offset,
                                 record.append_time_ns(run.append_time_ns));
  });
  if (!well_formed) return nullptr;
  if (planned.wanted_for_tags && !tags_matched) ++false_positives_;
  return to;
}

// Each view goes straight to its place, which is the number of offsets present below its own.
void Decoder::sort(std::span<RecordView> group) {
  if (std::ranges::is_sorted(group, {}, kOffsetOf)) return;
  const auto [lowest, highest] = std::ranges::minmax(group, {}, kOffsetOf);
  const std::uint64_t base = lowest.offset();
  const std::size_t words = (highest.offset() - base) / kWordBits + 1;
  std::uint32_t distinct = 0;
  if (words <= group.size()) {
    present_.assign(words, 0);
    for (const RecordView& view : group) {
      const std::uint64_t bit = view.offset() - base;
      present_[bit / kWordBits] |= std::uint64_t{1} << (bit % kWordBits);
    }
    present_before_.resize(words);
    for (std::size_t word = 0; word < words; ++word) {
      present_before_[word] = distinct;
      distinct += std::popcount(present_[word]);
    }
  }
  if (distinct != group.size()) {  // Few and far apart.
    std::ranges::sort(group, {}, kOffsetOf);
    return;
  }
  unsorted_.assign(group.begin(), group.end());
  if (highest.offset() - base + 1 == group.size()) {
    for (const RecordView& view : unsorted_) group[view.offset() - base] = view;
    return;
  }
  for (const RecordView& view : unsorted_) {
    const std::uint64_t bit = view.offset() - base;
    const std::uint64_t below = (std::uint64_t{1} << (bit % kWordBits)) - 1;
    group[present_before_[bit / kWordBits] + std::popcount(present_[bit / kWordBits] & below)] =
        view;
  }
}

}  // namespace sluice::engine
