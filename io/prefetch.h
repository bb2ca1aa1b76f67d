// Hints for memory that another CPU, or the device, used last. None of them can fault.
#pragma once

#include <cstddef>

namespace sluice::io {

inline constexpr std::size_t kCacheLineBytes = 64;

inline void prefetch_to_read(const char* bytes, std::size_t size_bytes) {
  // The first two without a branch, since sizes vary.
  __builtin_prefetch(bytes);
  __builtin_prefetch(bytes + kCacheLineBytes);
  for (std::size_t at = 2 * kCacheLineBytes; at < size_bytes; at += kCacheLineBytes) {
    __builtin_prefetch(bytes + at);
  }
  __builtin_prefetch(bytes + size_bytes - 1);
}

// For a writer that is filling `bytes` now, and will go straight on.
inline void prefetch_ahead_of_writing(const void* bytes, std::size_t size_bytes) {
  constexpr std::size_t kAheadBytes = 1024;
  for (std::size_t at = 0; at < size_bytes && at < kAheadBytes; at += kCacheLineBytes) {
    const std::size_t ahead = (size_bytes < kAheadBytes ? kAheadBytes : size_bytes) + at;
#ifdef __x86_64__
    // Without -mprfchw the builtin asks only to read. A CPU that lacks this takes it as a no-op.
    asm("prefetchw (%0,%1)" : : "r"(bytes), "r"(ahead));
#else
    __builtin_prefetch(static_cast<const char*>(bytes) + ahead, /*rw=*/1);
#endif
  }
}

}  // namespace sluice::io
