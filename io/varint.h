// Unsigned LEB128: seven bits in each byte, lowest first, with the top bit set on all but the last.
#pragma once

#include <cstdint>
#include <string>

#include "io/support/bytes.h"

namespace sluice::io {

inline void append_varint(std::string& to, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) to += static_cast<char>(number | 0x80);
  to += static_cast<char>(number);
}

inline std::uint64_t take_varint(ByteReader& reader) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const std::uint64_t byte = reader.take<std::uint8_t>();
    number |= (byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return number;
}

}  // namespace sluice::io
