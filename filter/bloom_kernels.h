// The implementations behind bloom.h, one for each instruction set. Tests and benchmarks use this
// to run them side by side; other code calls bloom.h, which picks the fastest.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "filter/bloom.h"

namespace sluice::filter {

struct BloomKernels {
  std::string_view name;
  void (*insert)(std::span<Block>, std::span<const TagHash>) noexcept = nullptr;
  void (*probe)(FilterSet, TagHash, std::span<std::uint8_t>) noexcept = nullptr;
};

// Plain C++: the reference for the others, and the fallback.
BloomKernels scalar_kernels() noexcept;

// Those that this CPU can run, widest first. May be empty.
std::span<const BloomKernels> simd_kernels() noexcept;

// The rest is the stored format. A hash's upper half picks the block. Its lower half, times each
// word's salt, picks one bit of that word by the product's top five bits.
inline constexpr std::array<std::uint32_t, 8> kSalts = {
    0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};
inline constexpr int kBitNumberShift = 27;

constexpr std::uint32_t upper_half(TagHash hash) noexcept {
  return static_cast<std::uint32_t>(static_cast<std::uint64_t>(hash) >> 32);
}

constexpr std::uint32_t lower_half(TagHash hash) noexcept {
  return static_cast<std::uint32_t>(hash);
}

constexpr std::size_t block_index(TagHash hash, std::size_t block_count) noexcept {
  return (std::uint64_t{upper_half(hash)} * block_count) >> 32;
}

}  // namespace sluice::filter
