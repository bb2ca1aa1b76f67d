#include "server/rabbit_stream/frame.h"

#include <libdeflate.h>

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

}  // namespace

Frame& Frame::string(std::string_view text) {
  text = text.substr(0, INT16_MAX);
  u16(static_cast<std::uint16_t>(text.size()));
  out_ += text;
  return *this;
}

Frame& Frame::strings(std::span<const std::string> texts) {
  count(texts.size());
  for (const std::string& text : texts) string(text);
  return *this;
}

Frame& Frame::map(std::initializer_list<std::pair<std::string_view, std::string_view>> entries) {
  count(entries.size());
  for (const auto& [name, value] : entries) string(name).string(value);
  return *this;
}

ChunkFrame::ChunkFrame(std::string& out, const Heading& heading)
    : out_(out), start_(out.size()), frame_(out, Key::kDeliver, heading.committed_offset ? 2 : 1) {
  frame_.u8(heading.subscription);
  if (heading.committed_offset) frame_.u64(*heading.committed_offset);
  header_ = out.size();
  out.append(kChunkHeaderBytes, '\0');
  char* const header = &out[header_];
  header[0] = kChunkMagic;
  store_number(header + kTimestampAt, heading.timestamp_ms);
  store_number(header + kEpochAt, std::uint64_t{1});
  store_number(header + kFirstOffsetAt, heading.first_offset);
}

ChunkFrame::~ChunkFrame() {
  char* const header = &out_[header_];
  const std::size_t data_bytes = out_.size() - header_ - kChunkHeaderBytes;
  store_number(header + kEntriesAt, messages_);
  store_number(header + kRecordsAt, std::uint32_t{messages_});
  // The same CRC as zlib's, but with the CPU's carry-less multiply.
  store_number(header + kChecksumAt, ::libdeflate_crc32(0, header + kChunkHeaderBytes, data_bytes));
  store_number(header + kDataBytesAt, static_cast<std::uint32_t>(data_bytes));
}

}  // namespace sluice::server::rabbit_stream
