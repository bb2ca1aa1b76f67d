// The frames that the server sends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "server/message/bytes.h"
#include "server/rabbit_stream/protocol.h"

namespace sluice::server::rabbit_stream {

// Appends one frame to `out`, and fills in its size when it is destroyed.
class Frame {
 public:
  Frame(std::string& out, Key key, std::uint16_t version = 1) : out_(out), start_(out.size()) {
    u32(0).u16(std::to_underlying(key)).u16(version);
  }
  // A reply, up to its code.
  Frame(std::string& out, Key request, std::uint32_t correlation, std::optional<Code> outcome)
      : Frame(out, Key{static_cast<std::uint16_t>(std::to_underlying(request) | kReplyBit)}) {
    u32(correlation);
    if (outcome) code(*outcome);
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() {
    store_number(&out_[start_], static_cast<std::uint32_t>(out_.size() - start_ - kFrameSizeBytes));
  }

  Frame& u8(std::uint8_t value) { return number(value); }
  Frame& u16(std::uint16_t value) { return number(value); }
  Frame& u32(std::uint32_t value) { return number(value); }
  Frame& u64(std::uint64_t value) { return number(value); }
  Frame& code(Code value) { return u16(std::to_underlying(value)); }
  Frame& count(std::size_t items) { return u32(static_cast<std::uint32_t>(items)); }
  // Cut to the 32,767 bytes that its length can say.
  Frame& string(std::string_view text);
  Frame& strings(std::span<const std::string> texts);
  Frame& map(std::initializer_list<std::pair<std::string_view, std::string_view>> entries);

 private:
  template <typename Number>
  Frame& number(Number value) {
    append_number(out_, value);
    return *this;
  }

  std::string& out_;
  std::size_t start_;
};

// Appends one Deliver frame to `out`: a chunk of messages with consecutive offsets.
class ChunkFrame {
 public:
  struct Heading {
    std::uint8_t subscription = 0;
    std::optional<std::uint64_t> committed_offset;  // Makes it version 2.
    std::uint64_t first_offset = 0;
    std::int64_t timestamp_ms = 0;
  };

  ChunkFrame(std::string& out, const Heading& heading);
  ChunkFrame(const ChunkFrame&) = delete;
  ChunkFrame& operator=(const ChunkFrame&) = delete;
  ~ChunkFrame();  // Fills in the counts and the checksum.

  // Keeps what `append_message` adds to `out`, unless that takes the frame past `max_bytes` and is
  // not its first message.
  template <typename AppendMessage>
  bool add(std::size_t max_bytes, AppendMessage append_message) {
    const std::size_t entry = out_.size();
    append_number(out_, std::uint32_t{0});
    append_message();
    if (messages_ == UINT16_MAX || (messages_ > 0 && out_.size() - start_ > max_bytes)) {
      out_.resize(entry);
      return false;
    }
    store_number(&out_[entry],
                 static_cast<std::uint32_t>(out_.size() - entry - sizeof(std::uint32_t)));
    ++messages_;
    return true;
  }

 private:
  std::string& out_;
  std::size_t start_;
  Frame frame_;
  std::size_t header_ = 0;
  std::uint16_t messages_ = 0;
};

}  // namespace sluice::server::rabbit_stream
