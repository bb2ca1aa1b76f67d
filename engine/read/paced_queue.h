#pragma once

#include <cstddef>
#include <deque>
#include <memory>

#include "engine/read/read_pool.h"
#include "io/queue.h"

namespace sluice::engine {

// A reader's queue, borrowed from the pool for as long as this exists. It lets the device have only
// as much as the ReadPacer allows, and cuts reads into pieces for that.
class PacedQueue {
 public:
  explicit PacedQueue(ReadPool& pool) : pool_(pool), queue_(pool.borrow_queue()) {}
  PacedQueue(const PacedQueue&) = delete;
  PacedQueue& operator=(const PacedQueue&) = delete;
  // Waits for the device. A read that it has not had all of is never reported.
  ~PacedQueue();

  // For all but submitting.
  io::Queue* operator->() const { return queue_.get(); }
  void submit(io::Request read);
  // If so, the end of one piece submits the next.
  bool is_pacing() const { return !unsent_.empty(); }

 private:
  struct Read {
    io::Request request;
    std::size_t sent_bytes = 0;
    std::size_t pieces_at_device = 0;
    io::Result<std::size_t> outcome = 0;
  };

  void send_more();
  void send_piece(const std::shared_ptr<Read>& read, std::size_t size_bytes);

  ReadPool& pool_;
  std::unique_ptr<io::Queue> queue_;
  std::deque<std::shared_ptr<Read>> unsent_;
  std::size_t bytes_at_device_ = 0;
};

}  // namespace sluice::engine
