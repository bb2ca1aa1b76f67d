#include "engine/cluster/net/frames.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/support/bytes.h"

namespace sluice::cluster {
namespace {

// A body's string starts with at most this size, and then grows by this factor when it is full.
constexpr std::size_t kFirstBodyBytes = std::size_t{2} << 20;
constexpr std::size_t kBodyGrowth = 4;

constexpr std::size_t kMaxCopiedBodyBytes = 2 << 10;
constexpr std::size_t kFullStretchBytes = 64 << 10;

void grow_unfilled(std::string& text, std::size_t size_bytes) {
  text.resize_and_overwrite(size_bytes, [=](char*, std::size_t) { return size_bytes; });
}

}  // namespace

FramePrefix FramePrefix::of(std::string_view head, std::uint32_t body_bytes) {
  const std::uint64_t sizes = std::uint64_t{body_bytes} << 32 | head.size();
  return {static_cast<std::uint32_t>(head.size()), body_bytes,
          XXH3_64bits_withSeed(head.data(), head.size(), sizes)};
}

std::span<char> FrameParser::space() {
  if (body_) {
    if (arrived_bytes_ == body_->size()) {
      grow_unfilled(*body_, std::min(body_bytes_, kBodyGrowth * arrived_bytes_));
    }
    return std::span(*body_).subspan(arrived_bytes_);
  }
  if (begin_ > 0) {
    std::memmove(buffer_.get(), buffer_.get() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
  }
  return {buffer_.get() + end_, kBufferBytes - end_};
}

void FrameParser::filled(std::size_t bytes) { (body_ ? arrived_bytes_ : end_) += bytes; }

std::expected<std::optional<Packet>, std::string_view> FrameParser::next() {
  if (body_) return finish_body();
  io::ByteReader reader({buffer_.get() + begin_, end_ - begin_});
  const auto prefix = reader.take<FramePrefix>();
  if (!reader.ok()) return std::nullopt;
  const bool has_body = prefix.body_bytes != FramePrefix::kNoBody;
  if (prefix.head_bytes > Packet::kMaxHeadBytes) return std::unexpected("its head is too long");
  if (has_body && (!allows_bodies_ || prefix.body_bytes > Packet::kMaxBodyBytes)) {
    return std::unexpected("its body is too long");
  }
  const std::string_view head = reader.take_bytes(prefix.head_bytes);
  if (!reader.ok()) return std::nullopt;
  if (FramePrefix::of(head, prefix.body_bytes).checksum != prefix.checksum) {
    return std::unexpected("it fails its checksum");
  }
  begin_ += sizeof prefix + head.size();
  if (!has_body) return Packet{std::string(head)};

  head_ = head;
  body_bytes_ = prefix.body_bytes;
  body_ = std::make_shared<std::string>();
  grow_unfilled(*body_, std::min(body_bytes_, kFirstBodyBytes));
  arrived_bytes_ = reader.rest().copy(body_->data(), body_->size());
  begin_ += arrived_bytes_;
  return finish_body();
}

std::optional<Packet> FrameParser::finish_body() {
  if (arrived_bytes_ < body_bytes_) return std::nullopt;
  return Packet{std::move(head_), std::exchange(body_, nullptr)};
}

void FrameQueue::push(Packet packet) {
  const std::size_t body_bytes = packet.body ? packet.body->size() : 0;
  if (stretches_.empty() || stretches_.back().body ||
      stretches_.back().copied.size() >= kFullStretchBytes) {
    stretches_.emplace_back();
  }
  Stretch& last = stretches_.back();
  const FramePrefix prefix = FramePrefix::of(
      packet.head, packet.body ? static_cast<std::uint32_t>(body_bytes) : FramePrefix::kNoBody);
  last.copied.append(io::bytes_of(prefix)).append(packet.head);
  if (body_bytes > kMaxCopiedBodyBytes) {
    last.body = std::move(packet.body);
  } else if (packet.body) {
    last.copied += *packet.body;
  }
  size_bytes_ += sizeof prefix + packet.head.size() + body_bytes;
}

std::span<iovec> FrameQueue::gather(std::span<iovec> pieces) const {
  std::size_t count = 0;
  std::size_t bytes_to_skip = popped_bytes_;
  const auto add = [&](const std::string& bytes) {
    const std::size_t skipped = std::min(bytes_to_skip, bytes.size());
    bytes_to_skip -= skipped;
    if (skipped == bytes.size() || count == pieces.size()) return;
    pieces[count++] = {const_cast<char*>(bytes.data()) + skipped, bytes.size() - skipped};
  };
  for (const Stretch& stretch : stretches_) {
    if (count == pieces.size()) break;
    add(stretch.copied);
    if (stretch.body) add(*stretch.body);
  }
  return pieces.first(count);
}

void FrameQueue::pop(std::size_t bytes) {
  size_bytes_ -= bytes;
  popped_bytes_ += bytes;
  while (!stretches_.empty()) {
    const Stretch& first = stretches_.front();
    const std::size_t whole_bytes = first.copied.size() + (first.body ? first.body->size() : 0);
    if (popped_bytes_ < whole_bytes) break;
    popped_bytes_ -= whole_bytes;
    stretches_.pop_front();
  }
}

}  // namespace sluice::cluster
