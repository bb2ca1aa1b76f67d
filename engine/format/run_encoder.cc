#include "engine/format/run_encoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/checksum.h"
#include "io/prefetch.h"

namespace sluice::engine {
namespace {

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
  codec_ = codec;
  may_pack_ = records_.empty() || records_.back().offset_delta >> PackedHeader::kDeltaBits == 0;
  stored_ids_.clear();
  encode_run_ids(ids_, first_offset, stored_ids_);
  stored_fields_.clear();
  tagged_fields_.encode(stored_fields_);
  groups_ = grouper_.group(records_, total_bytes_, tag_count_);
  // Any two chunks of records in a row fill at least half of one.
  const std::size_t max_chunks = 4 * total_bytes_ / kChunkPayloadBytes + 4;
  return sizeof(Frame) + total_bytes_ + stored_ids_.size() + stored_fields_.size() +
         max_chunks * (sizeof(ChunkHeader) + kRunAlignmentBytes);
}

// A group that straddled two chunks would have a reader fetch both.
bool RunEncoder::is_good_place_to_cut(std::size_t used_bytes) {
  if (next_record_ < group_end_) return false;
  while (groups_.front().end <= next_record_) groups_ = groups_.subspan(1);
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
  indexer_.begin(append_time_ns);
  const std::size_t distance = 1 + kPrefetchAheadBytes * records.size() / (total_bytes_ + 1);
  std::size_t used_bytes = 0;
  for (; next_record_ < records.size(); ++next_record_, ++header.record_count) {
    const RunRecord record = records[next_record_];
    if (is_good_place_to_cut(used_bytes) ||
        (used_bytes > 0 && used_bytes + record.size_bytes > kChunkPayloadBytes)) {
      break;
    }
    if (next_record_ + distance < records.size()) {
      // Of a longer record, the CPU fetches the rest by itself.
      const RunRecord& later = records[next_record_ + distance];
      io::prefetch_to_read(later.stored,
                           std::min<std::size_t>(later.size_bytes, kPrefetchAheadBytes));
    }
    if (packs) {
      indexer_.add(packer_.add(StoredRecord(record.stored), record.offset_delta));
      used_bytes = packer_.size_bytes();
    } else {
      char* const copy = payload + used_bytes;
      std::memcpy(copy, record.stored, record.size_bytes);
      io::store(copy + offsetof(RecordHeader, offset_delta), record.offset_delta);
      indexer_.add(StoredRecord(copy));
      used_bytes += record.size_bytes;
    }
  }
  return used_bytes;
}

void RunEncoder::write_records(std::int64_t append_time_ns, index::Page& page) {
  ChunkHeader header{.position_in_run = content_bytes_};
  char* const payload = content_ + content_bytes_ + sizeof header;
  if (codec_ == Codec::kNone || records_.empty()) {
    header.stored_bytes = header.plain_bytes =
        static_cast<std::uint32_t>(fill(payload, append_time_ns, header));
  } else {
    plain_.resize(std::max<std::size_t>(kChunkPayloadBytes, records_[next_record_].size_bytes));
    const std::string_view plain(plain_.data(), fill(plain_.data(), append_time_ns, header));
    // Saving less than an eighth is not worth the readers' copy.
    const std::optional<std::size_t> compressed_bytes =
        codecs_.compress(codec_, plain, {payload, plain.size() - plain.size() / 8});
    if (!compressed_bytes) io::store_bytes(payload, plain);
    header.codec = compressed_bytes ? codec_ : Codec::kNone;
    header.plain_bytes = static_cast<std::uint32_t>(plain.size());
    header.stored_bytes = static_cast<std::uint32_t>(compressed_bytes.value_or(plain.size()));
  }
  if (header.record_count > 0) indexer_.finish(header, page);
  add_header(header);
}

void RunEncoder::write_other(ChunkKind kind, std::string_view payload) {
  if (payload.empty()) return;
  io::store_bytes(content_ + content_bytes_ + sizeof(ChunkHeader), payload);
  const auto size_bytes = static_cast<std::uint32_t>(payload.size());
  add_header({.position_in_run = content_bytes_,
              .stored_bytes = size_bytes,
              .plain_bytes = size_bytes,
              .kind = kind});
}

void RunEncoder::add_header(ChunkHeader header) {
  headers_.push_back(header);
  content_bytes_ += static_cast<std::uint32_t>(chunk_bytes(header.stored_bytes));
}

index::Page RunEncoder::write(const Setting& setting, char* to) {
  content_ = to + sizeof(Frame);
  content_bytes_ = 0;
  next_record_ = group_end_ = 0;
  headers_.clear();
  index::Page page(setting.after);
  page.reserve(last_page_counts_);
  do {
    write_records(setting.append_time_ns, page);
  } while (next_record_ < records_.size());
  write_other(ChunkKind::kPublishingIds, stored_ids_);
  write_other(ChunkKind::kTaggedFields, stored_fields_);

  // Only now is the run's size known, which each chunk repeats.
  const RunIdentity run{.first_offset = setting.after.offset,
                        .append_time_ns = setting.append_time_ns,
                        .offset_count = setting.offset_count,
                        .record_count = record_count(),
                        .content_bytes = content_bytes_,
                        .epoch = setting.epoch};
  std::uint64_t digest = 0;
  for (ChunkHeader& header : headers_) {
    header.run = run;
    digest =
        extend_digest(digest, seal_chunk(header, setting.seed, content_ + header.position_in_run));
  }
  const Frame frame = seal_frame({.content_bytes = run.content_bytes,
                                  .previous = setting.after.link,
                                  .first_offset = run.first_offset,
                                  .flushed_offset = setting.flushed_offset,
                                  .content_digest = digest},
                                 setting.generation, setting.position);
  io::store(to, frame);

  marks_.clear();
  append_marks_of_ids(stored_ids_, marks_);
  const std::uint64_t content_position = setting.position + sizeof frame;
  page.add_run(run.entry(content_position), marks_,
               {content_position + run.content_bytes, run.end_offset(), frame.link()},
               tagged_fields_);
  last_page_counts_ = page.counts();
  return page;
}

}  // namespace sluice::engine
