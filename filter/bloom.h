// Split-block Bloom filters, with the block layout and salts of Apache Parquet's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace sluice::filter {

// XXH3 of a tag's bytes, with seed 0. Part of the stored format.
enum class TagHash : std::uint64_t {};

TagHash hash_tag(std::string_view tag) noexcept;

// A filter is a sequence of these. One with no blocks holds nothing.
struct Block {
  std::array<std::uint32_t, 8> words{};
  friend bool operator==(const Block&, const Block&) = default;
};

// How many blocks keep false positives at or below 0.1% for this many distinct tags.
std::uint32_t blocks_for(std::size_t distinct_tags) noexcept;

// `filter` must have a block unless `hashes` is empty.
void insert(std::span<Block> filter, std::span<const TagHash> hashes) noexcept;

// Filters that lie end to end: filter i is blocks[bounds[i]] up to blocks[bounds[i + 1]].
struct FilterSet {
  std::span<const Block> blocks;
  std::span<const std::uint32_t> bounds;  // Ascending, within `blocks`; one more than the filters.
};

// Sets maybe[i] to 0 if filter i certainly lacks the tag, else to 1.
void probe(FilterSet filters, TagHash hash, std::span<std::uint8_t> maybe) noexcept;

// The instruction set that insert and probe use on this CPU, such as "AVX2".
std::string_view simd_name() noexcept;

}  // namespace sluice::filter
