// Character classes that no locale changes.
#pragma once

#include <cstddef>
#include <string_view>

namespace sluice::filter::sql {

constexpr bool is_control(char byte) noexcept {
  return static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f;
}

constexpr bool is_space(char byte) noexcept {
  return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

// Where the UTF-8 character that starts at `position` ends. Takes any bytes.
constexpr std::size_t character_end(std::string_view text, std::size_t position) noexcept {
  ++position;
  while (position < text.size() && (text[position] & 0xc0) == 0x80) ++position;
  return position;
}

}  // namespace sluice::filter::sql
