#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "common/outcome.h"

namespace sluice::cli {

// Gathers text into large writes, and reports every failure of them: a pipe that was closed as
// Failure::Kind::kOutputClosed. What is not flushed is dropped.
class Output {
 public:
  // Standard output.
  Output() = default;
  // Borrows `descriptor`.
  Output(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  // Append to this, then call flush_if_full() or flush().
  std::string& buffer() noexcept { return buffer_; }

  [[nodiscard]] Outcome<> flush_if_full() {
    if (buffer_.size() < kWriteBytes) return {};
    return flush();
  }
  [[nodiscard]] Outcome<> flush();
  // As flush(), but never waits inside a write: for a thread that signals do not interrupt.
  [[nodiscard]] Outcome<> flush_in_small_writes();

  // Where the end of the buffer will be in the output, counted from when this was made.
  std::uint64_t end_position() const noexcept { return written_bytes_ + buffer_.size(); }

  // Of the written bytes, those that a reader at the other end of a pipe or a socket has taken.
  // Anything else takes what is written at once.
  std::uint64_t taken_bytes();
  // Fails as flush() does if the reader leaves first, or stalls after a stop was requested.
  [[nodiscard]] Outcome<> wait_until_taken();
  // Makes what was written to a file survive a power cut. Other outputs have nothing to sync.
  [[nodiscard]] Outcome<> sync();

 private:
  Outcome<> write_buffer(bool small_writes);

  // Large enough to make system calls rare, and small enough to stay in the CPU's cache.
  static constexpr std::size_t kWriteBytes = std::size_t{256} << 10;

  int descriptor_ = STDOUT_FILENO;
  std::string name_ = "standard output";
  std::string buffer_;
  std::uint64_t written_bytes_ = 0;
  std::uint64_t taken_bytes_ = 0;
  std::uint64_t synced_bytes_ = 0;
};

// Writes `text` to standard output now.
[[nodiscard]] Outcome<> print(std::string text);

}  // namespace sluice::cli
