#pragma once

#include <chrono>
#include <cstddef>
#include <span>

#include "common/outcome.h"

namespace sluice::cli {

using Deadline = std::chrono::steady_clock::time_point;

// Bytes that can be read once, in order.
class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  // Waits for at least one byte, and for no more than that. Returns 0 only at the end.
  // `into` has room for at least one character of any encoding.
  [[nodiscard]] virtual Outcome<std::size_t> read(std::span<char> into) = 0;

  // Waits until read() would not, or until `deadline`. True if nothing had come by then.
  [[nodiscard]] virtual Outcome<bool> is_quiet_until(Deadline /*deadline*/) { return false; }
};

}  // namespace sluice::cli
