#pragma once

#include <cstddef>
#include <span>

#include "common/outcome.h"

namespace sluice::cli {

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
};

}  // namespace sluice::cli
