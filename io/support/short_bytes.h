// Comparing and copying a few bytes, such as a tag, where a call would cost more than the work.
// Each takes the first and the last word, which may overlap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace sluice::io {

// For texts of one size, from one to two words.
template <std::size_t kWordBytes>
bool same_words(std::string_view left, std::string_view right) {
  const std::size_t last = left.size() - kWordBytes;
  return std::memcmp(left.begin(), right.begin(), kWordBytes) == 0 &&
         std::memcmp(left.begin() + last, right.begin() + last, kWordBytes) == 0;
}

[[gnu::always_inline]] inline bool same_short_bytes(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  if (left.size() < 4 || left.size() > 16) return left == right;
  return left.size() < 8 ? same_words<4>(left, right) : same_words<8>(left, right);
}

template <std::size_t kWordBytes>
char* store_words(char* to, std::string_view bytes) {
  const std::size_t last = bytes.size() - kWordBytes;
  std::memcpy(to, bytes.begin(), kWordBytes);
  std::memcpy(to + last, bytes.begin() + last, kWordBytes);
  return to + bytes.size();
}

// Returns the end of what it wrote.
inline char* store_short_bytes(char* to, std::string_view bytes) {
  if (bytes.size() < 2 || bytes.size() > 16) return std::copy_n(bytes.begin(), bytes.size(), to);
  if (bytes.size() < 4) return store_words<2>(to, bytes);
  return bytes.size() < 8 ? store_words<4>(to, bytes) : store_words<8>(to, bytes);
}

}  // namespace sluice::io
