#include "engine/read/paced_queue.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "io/support/bytes.h"

namespace sluice::engine {

PacedQueue::~PacedQueue() {
  unsent_.clear();
  queue_->drain();
  pool_.return_queue(std::move(queue_));
}

void PacedQueue::submit(io::Request read) {
  const std::size_t size_bytes = read.bytes.size();
  unsent_.push_back(
      std::make_shared<Read>(Read{.request = std::move(read), .outcome = size_bytes}));
  send_more();
}

void PacedQueue::send_more() {
  if (unsent_.empty()) return;
  const std::size_t limit_bytes =
      pool_.pacer().limit_bytes().value_or(std::numeric_limits<std::size_t>::max());
  // Two at a time, so that the device has the next when it finishes one.
  const std::size_t piece_bytes = io::align_down(limit_bytes / 2, io::kMaxAlignmentBytes);
  while (!unsent_.empty()) {
    const std::shared_ptr<Read> read = unsent_.front();
    const std::size_t left_bytes = read->request.bytes.size() - read->sent_bytes;
    const std::size_t size_bytes = std::min(left_bytes, piece_bytes);
    if (bytes_at_device_ + size_bytes > limit_bytes) return;
    if (size_bytes == left_bytes) unsent_.pop_front();
    send_piece(read, size_bytes);
  }
}

void PacedQueue::send_piece(const std::shared_ptr<Read>& read, std::size_t size_bytes) {
  const io::Request& whole = read->request;
  const std::size_t from = std::exchange(read->sent_bytes, read->sent_bytes + size_bytes);
  ++read->pieces_at_device;
  bytes_at_device_ += size_bytes;
  auto on_done = [this, read, from, size_bytes](io::Result<std::size_t> result) {
    bytes_at_device_ -= size_bytes;
    if (!result) {
      read->outcome = std::move(result);
    } else if (read->outcome && *result < size_bytes) {
      read->outcome = std::min(*read->outcome, from + *result);
    }
    if (--read->pieces_at_device == 0 && read->sent_bytes == read->request.bytes.size()) {
      read->request.on_done(std::move(read->outcome));
    }
    send_more();
  };
  queue_->submit({.file = whole.file,
                  .position = whole.position + from,
                  .buffer = whole.buffer,
                  .bytes = whole.bytes.subspan(from, size_bytes),
                  .on_done = std::move(on_done)});
}

}  // namespace sluice::engine
