#include "engine/format/run_encoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/prefetch.h"

namespace sluice::engine {
namespace {

// Grouped records are gathered from all over their batches, which another CPU wrote.
constexpr std::size_t kPrefetchAheadBytes = 2048;

}  // namespace

std::size_t RunEncoder::lay_out(Codec codec, std::size_t stored_ids_bytes) {
  codec_ = codec;
  may_pack_ = records_.empty() || records_.back().offset_delta >> PackedHeader::kDeltaBits == 0;
  groups_ = grouper_.group(records_, total_bytes_, tag_count_);
  // Any two chunks of records in a row fill at least half of one.
  const std::size_t max_chunks = 4 * total_bytes_ / kChunkPayloadBytes + 2;
  return sizeof(Frame) + total_bytes_ + max_chunks * (sizeof(ChunkHeader) + kRunAlignmentBytes) +
         RunDraft::closing_bytes(stored_ids_bytes, tagged_fields_);
}

// A group that straddled two chunks would have a reader fetch both.
bool RunEncoder::is_good_place_to_cut(std::size_t first_of_group, std::size_t used_bytes) {
  while (groups_.front().end <= first_of_group) groups_ = groups_.subspan(1);
  group_end_ = groups_.front().end;
  return used_bytes >= kChunkPayloadBytes / 2 &&
         used_bytes + groups_.front().size_bytes > kChunkPayloadBytes;
}

std::size_t RunEncoder::fill(char* payload, std::int64_t append_time_ns, ChunkHeader& header) {
  const std::span<const RunRecord> records = records_;
  const bool packs = may_pack_ && next_record_ < records.size() &&
                     records[next_record_].size_bytes <= kChunkPayloadBytes;
  header.form = packs ? RecordForm::kPacked : RecordForm::kFull;
  packer_.begin(payload, append_time_ns);
  indexer_.begin();
  const std::size_t distance = 1 + kPrefetchAheadBytes * records.size() / (total_bytes_ + 1);
  std::size_t used_bytes = 0;
  // In a local, which the stores of bytes cannot be taken to change.
  std::size_t next = next_record_;
  for (; next < records.size(); ++next) {
    const RunRecord& record = records[next];
    if ((next >= group_end_ && is_good_place_to_cut(next, used_bytes)) ||
        (used_bytes > 0 && used_bytes + record.size_bytes > kChunkPayloadBytes)) {
      break;
    }
    if (next + distance < records.size()) {
      // Of a longer record, the CPU fetches the rest by itself.
      const RunRecord& later = records[next + distance];
      io::prefetch_to_read(later.stored,
                           std::min<std::size_t>(later.size_bytes, kPrefetchAheadBytes));
    }
    if (packs) {
      const auto [packed, repeats_tags] =
          packer_.add(StoredRecord(record.stored), record.offset_delta);
      indexer_.add(packed, repeats_tags);
      used_bytes = packer_.size_bytes();
    } else {
      char* const copy = payload + used_bytes;
      std::memcpy(copy, record.stored, record.size_bytes);
      io::store(copy + offsetof(RecordHeader, offset_delta), record.offset_delta);
      indexer_.add(StoredRecord(copy));
      used_bytes += record.size_bytes;
    }
  }
  header.record_count = static_cast<std::uint32_t>(next - std::exchange(next_record_, next));
  return used_bytes;
}

void RunEncoder::add_chunk(RunDraft& draft, std::int64_t append_time_ns) {
  ChunkHeader header;
  char* const payload = draft.next_payload();
  if (codec_ == Codec::kNone || records_.empty()) {
    header.stored_bytes = header.plain_bytes =
        static_cast<std::uint32_t>(fill(payload, append_time_ns, header));
  } else {
    plain_.resize(std::max<std::size_t>(kChunkPayloadBytes, records_[next_record_].size_bytes));
    const std::string_view plain(plain_.data(), fill(plain_.data(), append_time_ns, header));
    const std::optional<std::size_t> compressed_bytes =
        codecs_.compress(codec_, plain, {payload, max_compressed_bytes(plain.size())});
    if (!compressed_bytes) io::store_bytes(payload, plain);
    header.codec = compressed_bytes ? codec_ : Codec::kNone;
    header.plain_bytes = static_cast<std::uint32_t>(plain.size());
    header.stored_bytes = static_cast<std::uint32_t>(compressed_bytes.value_or(plain.size()));
  }
  const ChunkHeader& placed = draft.add_chunk(header);
  if (header.record_count > 0) indexer_.finish(placed, draft.page());
}

RunDraft RunEncoder::draft(char* frame, std::int64_t append_time_ns) {
  RunDraft draft(frame, tagged_fields_, 2 * total_bytes_ / kChunkPayloadBytes + 1);
  draft.page().reserve(last_page_counts_);
  next_record_ = group_end_ = 0;
  indexer_.begin_run(append_time_ns);
  do {
    add_chunk(draft, append_time_ns);
  } while (next_record_ < records_.size());
  indexer_.finish_run(draft.page());
  last_page_counts_ = draft.page().counts();
  return draft;
}

}  // namespace sluice::engine
