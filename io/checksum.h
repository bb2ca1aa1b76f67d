#pragma once

#include <cstdint>
#include <string_view>

namespace sluice::io {

// XXH3, 64 bits.
std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) noexcept;

// Fuzzing builds accept any checksum, so that mutated bytes reach the parsers behind it.
constexpr bool checksums_match([[maybe_unused]] std::uint64_t stored,
                               [[maybe_unused]] std::uint64_t computed) noexcept {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;
#else
  return stored == computed;
#endif
}

// Every stored structure begins with the 8-byte checksum of the rest of it.
// Fills that in, and returns it.
std::uint64_t seal(char* structure, std::size_t size_bytes, std::uint64_t seed) noexcept;
bool is_sealed(std::string_view structure, std::uint64_t seed) noexcept;

template <typename Struct>
Struct sealed(Struct value, std::uint64_t seed) noexcept {
  seal(reinterpret_cast<char*>(&value), sizeof value, seed);
  return value;
}

}  // namespace sluice::io
