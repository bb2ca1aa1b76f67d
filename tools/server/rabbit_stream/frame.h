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

}  // namespace sluice::server::rabbit_stream
