#include "index/postings.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "index/checked_blocks.h"
#include "io/varint.h"

namespace sluice::index {
namespace {

constexpr std::size_t kMaxChunksListedForTag = 32;
constexpr std::size_t kMaxPostingBytes = 10;

// Stable.
void sort_by_term(std::vector<Posting>& postings) {
  constexpr int kDigitBits = kTermBits / 2;
  constexpr std::size_t kDigits = std::size_t{1} << kDigitBits;
  if (postings.size() < kDigits / 16) {
    std::ranges::stable_sort(postings, {}, &Posting::term);
    return;
  }
  std::vector<Posting> sorted(postings.size());
  for (const int shift : {0, kDigitBits}) {
    const auto digit = [shift](Posting each) {
      return (std::to_underlying(each.term) >> shift) % kDigits;
    };
    std::vector<std::uint32_t> places(kDigits);
    for (const Posting each : postings) ++places[digit(each)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const Posting each : postings) sorted[places[digit(each)]++] = each;
    postings.swap(sorted);
  }
}

// A posting is stored as the step from the last one's number, plus one. Zeros pad a block.
class BlockWriter {
 public:
  explicit BlockWriter(std::uint32_t chunk_count) : chunk_count_(chunk_count) {}

  void add(Posting posting) {
    const std::uint64_t term_base = std::to_underlying(posting.term) * (chunk_count_ + 1);
    const std::size_t block_end = blocks_.first_terms.size() * kBlockContentBytes;
    if (blocks_.bytes.size() + kMaxPostingBytes > block_end) {
      blocks_.bytes.resize(block_end);
      blocks_.first_terms.push_back(posting.term);
      last_ = term_base;
    }
    const std::uint64_t number = term_base + std::min<std::uint64_t>(posting.chunk, chunk_count_);
    io::append_varint(blocks_.bytes, number - std::exchange(last_, number) + 1);
  }

  PostingBlocks finish() { return std::move(blocks_); }

 private:
  std::uint64_t chunk_count_;
  std::uint64_t last_ = 0;
  PostingBlocks blocks_;
};

}  // namespace

PostingBlocks encode_postings(std::vector<Posting> postings, std::uint32_t chunk_count) {
  sort_by_term(postings);
  postings.erase(std::ranges::unique(postings).begin(), postings.end());
  BlockWriter writer(chunk_count);
  for (auto begin = postings.begin(); begin != postings.end();) {
    const Term term = begin->term;
    const auto end =
        std::find_if(begin, postings.end(), [term](Posting each) { return each.term != term; });
    const std::span<const Posting> same(std::exchange(begin, end), end);
    const bool is_tag = std::to_underlying(term) % 2 == 0;
    if ((is_tag && same.size() > kMaxChunksListedForTag) ||
        same.front().chunk == Posting::kManyChunks) {
      writer.add({term, Posting::kManyChunks});
    } else {
      for (const Posting each : same) writer.add(each);
    }
  }
  return writer.finish();
}

bool decode_postings(std::string_view block, Term first_term, std::uint32_t chunk_count,
                     std::span<const Term> terms, std::vector<Posting>& into) {
  const std::uint64_t slots = std::uint64_t{chunk_count} + 1;
  std::uint64_t number = std::to_underlying(first_term) * slots;
  auto wanted = std::ranges::lower_bound(terms, first_term);
  std::uint64_t wanted_from = 0;  // Saves a division for each that is passed over.
  io::ByteReader reader(block);
  while (!reader.empty()) {
    const std::uint64_t step = io::take_varint(reader);
    if (step == 0) break;
    if (step > slots << kTermBits) return false;
    number += step - 1;
    if (number >= slots << kTermBits) return false;
    if (number < wanted_from) continue;
    const Term term{static_cast<std::uint32_t>(number / slots)};
    if (!terms.empty()) {
      wanted = std::lower_bound(wanted, terms.end(), term);
      if (wanted == terms.end()) break;
      wanted_from = std::to_underlying(*wanted) * slots;
      if (*wanted != term) continue;
    }
    const auto chunk = static_cast<std::uint32_t>(number % slots);
    into.push_back({term, chunk == chunk_count ? Posting::kManyChunks : chunk});
  }
  return reader.ok();
}

}  // namespace sluice::index
