// A page's list of which of its chunks hold each tag and key. It is stored sorted, in blocks, so
// that one small read answers for the whole page.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "filter/bloom.h"

namespace sluice::index {

// The top 25 bits of a hash, and then a bit that is set for a key.
enum class Term : std::uint32_t {};
inline constexpr int kTermBits = 26;

constexpr Term tag_term(filter::TagHash hash) {
  return Term{static_cast<std::uint32_t>(std::to_underlying(hash) >> (64 - kTermBits)) & ~1U};
}
inline Term key_term(std::string_view key) {
  return Term{std::to_underlying(tag_term(filter::hash_tag(key))) | 1U};
}

// Listed as if it were a key, for each chunk that has a tombstone.
inline constexpr Term kTombstoneTerm{1};

struct Posting {
  // Stands for a tag that is in too many chunks to list. Their Bloom filters say which.
  static constexpr std::uint32_t kManyChunks = ~std::uint32_t{0};

  Term term{};
  std::uint32_t chunk = 0;  // Its number in the page.

  friend bool operator==(const Posting&, const Posting&) = default;
};

struct PostingBlocks {
  std::string bytes;  // Each block but the last has kBlockContentBytes.
  std::vector<Term> first_terms;
};

// The postings of each term come in the order of their chunks.
PostingBlocks encode_postings(std::vector<Posting> postings, std::uint32_t chunk_count);
// Adds those of one block that have one of `terms`, which ascend, or without any, all. False if it
// is malformed.
bool decode_postings(std::string_view block, Term first_term, std::uint32_t chunk_count,
                     std::span<const Term> terms, std::vector<Posting>& into);

}  // namespace sluice::index
