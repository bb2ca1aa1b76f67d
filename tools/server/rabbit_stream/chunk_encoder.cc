#include "server/rabbit_stream/chunk_encoder.h"

#include <libdeflate.h>

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "server/message/bytes.h"
#include "server/message/stored_message.h"

namespace sluice::server::rabbit_stream {
namespace {

// A chunk's header, and where its fields lie. The others are zero.
constexpr std::size_t kChunkHeaderBytes = 48;
constexpr char kChunkMagic = 0x50;
constexpr std::size_t kEntriesAt = 2;
constexpr std::size_t kRecordsAt = 4;
constexpr std::size_t kTimestampAt = 8;
constexpr std::size_t kEpochAt = 16;
constexpr std::size_t kFirstOffsetAt = 24;
constexpr std::size_t kChecksumAt = 32;
constexpr std::size_t kDataBytesAt = 36;

// `chunk` has its messages, and zeros for its header.
void fill_in_header(std::span<char> chunk, const RecordView& first, std::uint16_t messages) {
  char* const header = chunk.data();
  const std::span<const char> data = chunk.subspan(kChunkHeaderBytes);
  const auto time = std::chrono::floor<std::chrono::milliseconds>(first.append_time());
  header[0] = kChunkMagic;
  store_number(header + kEntriesAt, messages);
  store_number(header + kRecordsAt, std::uint32_t{messages});
  store_number(header + kTimestampAt, std::int64_t{time.time_since_epoch().count()});
  store_number(header + kEpochAt, std::uint64_t{1});
  store_number(header + kFirstOffsetAt, first.offset());
  // The same CRC as zlib's, but with the CPU's carry-less multiply.
  store_number(header + kChecksumAt, ::libdeflate_crc32(0, data.data(), data.size()));
  store_number(header + kDataBytesAt, static_cast<std::uint32_t>(data.size()));
}

}  // namespace

std::size_t ChunkEncoder::add_chunk(std::span<const RecordView> records,
                                    bool follows_missed_deletions, std::string& out) const {
  const std::size_t start = out.size();
  out.append(kChunkHeaderBytes, '\0');
  StoredMessage stored;
  std::uint16_t messages = 0;
  for (const RecordView& record :
       records.first(std::min<std::size_t>(records.size(), UINT16_MAX))) {
    const std::size_t entry = out.size();
    const bool is_too_large = entry - start + record.body().size() > max_chunk_bytes;
    if (messages > 0 && (is_too_large || record.offset() != records.front().offset() + messages))
      break;
    stored.assign_record(record.body(), record.encoding(), record.headers());
    if (is_compacted || record.tombstone()) {
      stored.add_key_news(
          {record.key(), record.tombstone(), follows_missed_deletions && messages == 0});
    }
    stored.append_sized_message(out, dialect);
    if (messages > 0 && out.size() - start > max_chunk_bytes) {
      out.resize(entry);
      break;
    }
    ++messages;
  }
  fill_in_header(std::span(out).subspan(start), records.front(), messages);
  return messages;
}

}  // namespace sluice::server::rabbit_stream
