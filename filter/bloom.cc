#include "filter/bloom.h"

#define XXH_INLINE_ALL  // A tag is so short that a second call would show.
#include <xxhash.h>

#include <algorithm>
#include <cassert>
#include <limits>

#include "filter/bloom_kernels.h"

namespace sluice::filter {
namespace {

// 16.9 bits give 0.1% on average; 18 give 0.07%, which leaves room for unlucky filters.
constexpr std::uint64_t kBitsPerTag = 18;
constexpr std::uint64_t kBitsPerBlock = 8 * sizeof(Block);

const BloomKernels& fastest_kernels() noexcept {
  static const BloomKernels kernels =
      simd_kernels().empty() ? scalar_kernels() : simd_kernels().front();
  return kernels;
}

}  // namespace

TagHash hash_tag(std::string_view tag) noexcept {
  return TagHash{XXH3_64bits(tag.data(), tag.size())};
}

std::uint32_t blocks_for(std::size_t distinct_tags) noexcept {
  constexpr std::uint64_t kMaxTags =
      std::numeric_limits<std::uint32_t>::max() * kBitsPerBlock / kBitsPerTag;
  const std::uint64_t bits = std::min<std::uint64_t>(distinct_tags, kMaxTags) * kBitsPerTag;
  return static_cast<std::uint32_t>((bits + kBitsPerBlock - 1) / kBitsPerBlock);
}

void insert(std::span<Block> filter, std::span<const TagHash> hashes) noexcept {
  assert(!filter.empty() || hashes.empty());
  fastest_kernels().insert(filter, hashes);
}

void probe(FilterSet filters, TagHash hash, std::span<std::uint8_t> maybe) noexcept {
  assert(maybe.empty() || filters.bounds.size() == maybe.size() + 1);
  fastest_kernels().probe(filters, hash, maybe);
}

std::string_view simd_name() noexcept { return fastest_kernels().name; }

}  // namespace sluice::filter
