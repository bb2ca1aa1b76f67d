// Packets as bytes on a connection. It does no I/O. A frame is a FramePrefix, the head and the
// body.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <expected>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/cluster/records/packet.h"

namespace sluice::cluster {

struct FramePrefix {
  static constexpr std::uint32_t kNoBody = UINT32_MAX;

  std::uint32_t head_bytes = 0;
  std::uint32_t body_bytes = kNoBody;
  std::uint64_t checksum = 0;  // XXH3 of the head, seeded with both sizes.

  static FramePrefix of(std::string_view head, std::uint32_t body_bytes);
};

// Read into space(), tell filled(), and then call next() until it gives nothing.
class FrameParser {
 public:
  // Until then a frame with a body is bad, so that a stranger can take up little memory.
  void allow_bodies() { allows_bodies_ = true; }

  std::span<char> space();  // Never empty.
  void filled(std::size_t bytes);
  // An error says what is wrong with the frame. The parser is of no use after it.
  std::expected<std::optional<Packet>, std::string_view> next();
  bool is_within_frame() const { return body_ || begin_ != end_; }

 private:
  static constexpr std::size_t kBufferBytes = 2 * Packet::kMaxHeadBytes;

  std::optional<Packet> finish_body();

  bool allows_bodies_ = false;
  std::unique_ptr<char[]> buffer_ =  // NOLINT(modernize-avoid-c-arrays): it is not zeroed.
      std::make_unique_for_overwrite<char[]>(kBufferBytes);  // NOLINT(modernize-avoid-c-arrays)
  std::size_t begin_ = 0;
  std::size_t end_ = 0;

  // Of a frame whose body has not all come. The buffer is empty meanwhile.
  std::string head_;
  std::shared_ptr<std::string> body_;
  std::size_t body_bytes_ = 0;
  std::size_t arrived_bytes_ = 0;
};

// Frames that wait to be written. Small ones lie together, and a large body is never copied.
class FrameQueue {
 public:
  // The packet is within its limits.
  void push(Packet packet);
  // Points at the first bytes. Returns the part of `pieces` that it has used.
  std::span<iovec> gather(std::span<iovec> pieces) const;
  void pop(std::size_t bytes);
  std::size_t size_bytes() const { return size_bytes_; }

 private:
  struct Stretch {
    std::string copied;
    std::shared_ptr<const std::string> body;  // It comes after those.
  };

  std::deque<Stretch> stretches_;
  std::size_t popped_bytes_ = 0;  // Of the first stretch.
  std::size_t size_bytes_ = 0;
};

}  // namespace sluice::cluster
