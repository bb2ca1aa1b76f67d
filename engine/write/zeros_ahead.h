#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "io/runtime.h"

namespace sluice::engine {

// Writes zeros ahead of small durable runs. The first write to an allocated block also has to flush
// the file system's note of it, so a run is confirmed sooner where something has been written.
// Threads: its worker.
class ZerosAhead {
 public:
  // Zeros are worth their cost only where runs go one at a time, and are small.
  bool are_wanted() const { return allowed_bytes_ >= kMinStepBytes && !has_failed_; }
  // Each small run earns its own size, so zeros at most double what is written.
  std::size_t allowed_bytes() const { return allowed_bytes_; }
  bool are_in_flight() const { return position_.has_value(); }

  // `on_done` must keep this alive. A failure only means that there are no more zeros.
  void write(io::Queue& queue, std::shared_ptr<io::File> file, io::ByteRange range,
             io::Task on_done) {
    auto buffer = io::insist([&] { return queue.buffers().acquire(range.size_bytes); });
    if (!buffer) return;
    const std::span<char> bytes = (*buffer)->bytes().first(range.size_bytes);
    std::ranges::fill(bytes, '\0');
    position_ = range.position;
    allowed_bytes_ -= range.size_bytes;
    // Not durably: a flush that failed here might hide its failure from the next run's.
    queue.submit({.kind = io::Request::Kind::kWrite,
                  .file = std::move(file),
                  .position = range.position,
                  .buffer = *std::move(buffer),
                  .bytes = bytes,
                  .on_done = [this, &queue, on_done = std::move(on_done)](
                                 const io::Result<std::size_t>& result) mutable {
                    has_failed_ = !result;
                    position_.reset();
                    for (io::Request& run : std::exchange(held_, {})) queue.submit(std::move(run));
                    on_done();
                  }});
  }

  // Every run goes through here, since one that reaches the zeros must land after them.
  void submit_run(io::Queue& queue, io::Request run) {
    const bool is_small =
        run.kind == io::Request::Kind::kWriteDurably && run.bytes.size() <= kSmallRunBytes;
    allowed_bytes_ = is_small ? std::min(allowed_bytes_ + run.bytes.size(), kMaxStepBytes) : 0;
    if (position_ && run.position + run.bytes.size() > *position_) {
      io::insist([&] { held_.push_back(std::move(run)); });
    } else {
      queue.submit(std::move(run));
    }
  }

 private:
  static constexpr std::size_t kSmallRunBytes = std::size_t{32} << 10;
  static constexpr std::size_t kMinStepBytes = std::size_t{32} << 10;
  // One confirm waits behind each step: with records of 1 KiB, fewer than one in 400.
  static constexpr std::size_t kMaxStepBytes = std::size_t{512} << 10;

  std::size_t allowed_bytes_ = 0;
  bool has_failed_ = false;
  std::optional<std::uint64_t> position_;  // Of the zeros in flight.
  std::vector<io::Request> held_;
};

}  // namespace sluice::engine
