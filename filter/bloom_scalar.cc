#include <cstring>

#include "filter/bloom_kernels.h"

namespace sluice::filter {
namespace {

// Two words at once: the widest load that plain C++ has.
std::uint64_t word_pair(const Block& block, std::size_t first_word) noexcept {
  std::uint64_t pair = 0;
  std::memcpy(&pair, &block.words[first_word], sizeof(pair));
  return pair;
}

Block bits_of(TagHash hash) noexcept {
  Block bits;
  for (std::size_t word = 0; word < kSalts.size(); ++word)
    bits.words[word] = 1U << ((lower_half(hash) * kSalts[word]) >> kBitNumberShift);
  return bits;
}

void insert_scalar(std::span<Block> filter, std::span<const TagHash> hashes) noexcept {
  for (const TagHash hash : hashes) {
    Block& block = filter[block_index(hash, filter.size())];
    const Block bits = bits_of(hash);
    for (std::size_t word = 0; word < kSalts.size(); ++word) block.words[word] |= bits.words[word];
  }
}

// Tests whole blocks: leaving at the first missing bit would be a branch that cannot be predicted.
void probe_scalar(FilterSet filters, TagHash hash, std::span<std::uint8_t> maybe) noexcept {
  const Block wanted = bits_of(hash);
  for (std::size_t i = 0; i < maybe.size(); ++i) {
    const std::uint32_t first = filters.bounds[i];
    const std::uint32_t block_count = filters.bounds[i + 1] - first;
    if (block_count == 0) {
      maybe[i] = 0;
      continue;
    }
    const Block& block = filters.blocks[first + block_index(hash, block_count)];
    std::uint64_t missing = 0;
    for (std::size_t word = 0; word < kSalts.size(); word += 2)
      missing |= word_pair(wanted, word) & ~word_pair(block, word);
    maybe[i] = missing == 0 ? 1 : 0;
  }
}

}  // namespace

BloomKernels scalar_kernels() noexcept { return {"scalar", insert_scalar, probe_scalar}; }

}  // namespace sluice::filter
