#include "engine/format/run_encoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/checksum.h"
#include "io/prefetch.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kChunkPayloadBytes = (std::size_t{16} << 10) - sizeof(ChunkHeader);
// Grouped records are gathered from all over their batches, which another CPU wrote.
constexpr std::size_t kPrefetchAheadBytes = 2048;
// The payload is in place. Returns the chunk's checksum.
std::uint64_t seal_chunk(const ChunkHeader& header, ChunkSeed seed, char* chunk) {
  const std::size_t used_bytes = sizeof header + header.stored_bytes;
  const std::size_t size_bytes = chunk_bytes(header.stored_bytes);
  io::store(chunk, header);
  std::memset(chunk + used_bytes, 0, size_bytes - used_bytes);
  return io::seal(chunk, size_bytes, std::to_underlying(seed));
}

}  // namespace

std::size_t RunEncoder::lay_out(std::uint64_t first_offset, Codec codec) {
  stored_ids_.clear();
  encode_run_ids(ids_, first_offset, stored_ids_);
  group_by_first_tag();
  cut_into_chunks();
  for (Cut& cut : cuts_) cut.stored_bytes = cut.payload_bytes;
  if (codec != Codec::kNone) compress_chunks(codec);
  content_bytes_ = stored_ids_.empty() ? 0 : chunk_bytes(stored_ids_.size());
  for (const Cut& cut : cuts_) content_bytes_ += chunk_bytes(cut.stored_bytes);
  return sizeof(Frame) + content_bytes_;
}

// A counting sort, which is stable. Groups come in the order of their first records, so a run whose
// tags are all the same, or all different, keeps its arrival order.
void RunEncoder::group_by_first_tag() {
  numbering_.clear();
  groups_.clear();
  group_of_.resize(records_.size());
  std::size_t total_bytes = 0;
  bool in_order = true;
  for (std::size_t number = 0; number < records_.size(); ++number) {
    const std::uint32_t group = numbering_.number(records_[number].first_tag);
    if (group == groups_.size()) groups_.emplace_back();
    in_order &= group + 1 == groups_.size();
    group_of_[number] = group;
    ++groups_[group].end;
    groups_[group].size_bytes += records_[number].size_bytes;
    total_bytes += records_[number].size_bytes;
  }
  if (total_bytes <= kChunkPayloadBytes) {
    groups_.assign(1, {record_count(), static_cast<std::uint32_t>(total_bytes)});
    return;
  }

  std::uint32_t before = 0;
  if (in_order) {
    for (Group& group : groups_) before = group.end += before;
    return;
  }
  // Each group's `end` starts at its beginning, and moves on as the group is filled.
  for (Group& group : groups_) before += std::exchange(group.end, before);
  sorted_.resize(records_.size());
  for (std::size_t number = 0; number < records_.size(); ++number) {
    sorted_[groups_[group_of_[number]].end++] = records_[number];
  }
  records_.swap(sorted_);
}

void RunEncoder::cut_into_chunks() {
  cuts_.assign(1, {});
  std::size_t number = 0;
  for (const Group& group : groups_) {
    // A group that straddled two chunks would have a reader fetch both.
    const std::size_t used_bytes = cuts_.back().payload_bytes;
    if (used_bytes >= kChunkPayloadBytes / 2 &&
        used_bytes + group.size_bytes > kChunkPayloadBytes) {
      cuts_.emplace_back();
    }
    for (; number < group.end; ++number) {
      const std::uint32_t size_bytes = records_[number].size_bytes;
      if (cuts_.back().record_count > 0 &&
          cuts_.back().payload_bytes + size_bytes > kChunkPayloadBytes) {
        cuts_.emplace_back();
      }
      ++cuts_.back().record_count;
      cuts_.back().payload_bytes += size_bytes;
    }
  }
}

void RunEncoder::compress_chunks(Codec codec) {
  compressed_.clear();
  std::size_t first_record = 0;
  for (Cut& cut : cuts_) {
    plain_.resize(cut.payload_bytes);
    gather(std::exchange(first_record, first_record + cut.record_count), cut, plain_.data());
    // Saving less than an eighth is not worth the readers' copy.
    const std::size_t at = compressed_.size();
    compressed_.resize(at + cut.payload_bytes - cut.payload_bytes / 8);
    const std::optional<std::size_t> stored_bytes =
        codecs_.compress(codec, plain_, std::span(compressed_).subspan(at));
    compressed_.resize(at + stored_bytes.value_or(0));
    if (!stored_bytes) continue;
    cut.codec = codec;
    cut.stored_bytes = static_cast<std::uint32_t>(*stored_bytes);
  }
}

void RunEncoder::gather(std::size_t first_record, const Cut& cut, char* to) const {
  const std::span<const Source> records = records_;
  const std::size_t distance = 1 + kPrefetchAheadBytes * cut.record_count / (cut.payload_bytes + 1);
  for (std::size_t number = first_record; number < first_record + cut.record_count; ++number) {
    if (number + distance < records.size()) {
      // Of a longer record, the CPU fetches the rest by itself.
      const Source& later = records[number + distance];
      io::prefetch_to_read(later.stored,
                           std::min<std::size_t>(later.size_bytes, kPrefetchAheadBytes));
    }
    const Source source = records[number];
    std::memcpy(to, source.stored, source.size_bytes);
    io::store(to + offsetof(RecordHeader, offset_delta), source.offset_delta);
    to += source.size_bytes;
  }
}

index::Page RunEncoder::write(const Setting& setting, char* to) {
  const RunIdentity run{.first_offset = setting.after.offset,
                        .append_time_ns = setting.append_time_ns,
                        .offset_count = setting.offset_count,
                        .record_count = record_count(),
                        .content_bytes = static_cast<std::uint32_t>(content_bytes_),
                        .epoch = setting.epoch};
  char* const content = to + sizeof(Frame);
  index::Page page(setting.after);
  ChunkHeader header{.run = run};
  std::uint64_t digest = 0;
  const auto finish_chunk = [&] {
    digest =
        extend_digest(digest, seal_chunk(header, setting.seed, content + header.position_in_run));
    header.position_in_run += static_cast<std::uint32_t>(chunk_bytes(header.stored_bytes));
  };

  std::size_t number = 0;
  std::string_view compressed = compressed_;
  for (const Cut& cut : cuts_) {
    header.stored_bytes = cut.stored_bytes;
    header.plain_bytes = cut.payload_bytes;
    header.record_count = cut.record_count;
    header.codec = cut.codec;
    char* const payload = content + header.position_in_run + sizeof header;
    if (cut.codec == Codec::kNone) {
      gather(number, cut, payload);
    } else {
      compressed.remove_prefix(compressed.copy(payload, cut.stored_bytes));
    }
    indexer_.begin(run);
    for (const std::size_t end = number + cut.record_count; number < end; ++number) {
      const Source& source = records_[number];
      indexer_.add(StoredRecord(source.stored), source.offset_delta, source.first_tag);
    }
    if (cut.record_count > 0) indexer_.finish(header, page);
    finish_chunk();
  }
  marks_.clear();
  if (!stored_ids_.empty()) {
    append_marks_of_ids(stored_ids_, marks_);
    header.kind = ChunkKind::kPublishingIds;
    header.codec = Codec::kNone;
    header.stored_bytes = header.plain_bytes = static_cast<std::uint32_t>(stored_ids_.size());
    header.record_count = 0;
    io::store_bytes(content + header.position_in_run + sizeof header, stored_ids_);
    finish_chunk();
  }

  const Frame frame = seal_frame({.content_bytes = run.content_bytes,
                                  .previous = setting.after.link,
                                  .first_offset = run.first_offset,
                                  .flushed_offset = setting.flushed_offset,
                                  .content_digest = digest},
                                 setting.generation, setting.position);
  io::store(to, frame);
  const std::uint64_t content_position = setting.position + sizeof frame;
  page.add_run(run.entry(content_position), marks_,
               {content_position + run.content_bytes, run.end_offset(), frame.link()});
  return page;
}

}  // namespace sluice::engine
