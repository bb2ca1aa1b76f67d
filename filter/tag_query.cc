#include "filter/tag_query.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <limits>
#include <utility>

#include "filter/bloom_kernels.h"

namespace sluice::filter {
namespace {

constexpr std::size_t kMaxScannedTags = 2;
constexpr std::size_t kSlotsPerTag = 4;  // Most look-ups miss, and a sparse table ends them early.
constexpr std::uint32_t kFreeSlot = std::numeric_limits<std::uint32_t>::max();

// Few enough that their blocks stay in cache while every tag of the query visits them.
constexpr std::size_t kFiltersPerPass = 256;

}  // namespace

TagQuery::TagSet::TagSet(std::vector<std::string> tags) : tags_(std::move(tags)) {
  std::ranges::sort(tags_);
  tags_.erase(std::ranges::unique(tags_).begin(), tags_.end());
  hashes_.reserve(tags_.size());
  for (const std::string& tag : tags_) hashes_.push_back(hash_tag(tag));
  if (tags_.size() <= kMaxScannedTags) return;

  slots_.assign(std::bit_ceil(tags_.size() * kSlotsPerTag), kFreeSlot);
  const std::size_t mask = slots_.size() - 1;
  for (std::uint32_t index = 0; index < tags_.size(); ++index) {
    std::size_t slot = lower_half(hashes_[index]) & mask;
    while (slots_[slot] != kFreeSlot) slot = (slot + 1) & mask;
    slots_[slot] = index;
  }
}

bool TagQuery::TagSet::contains(std::string_view tag) const noexcept {
  if (slots_.empty()) return std::ranges::find(tags_, tag) != tags_.end();
  const TagHash hash = hash_tag(tag);
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t slot = lower_half(hash) & mask; slots_[slot] != kFreeSlot;
       slot = (slot + 1) & mask) {
    if (hashes_[slots_[slot]] == hash && tags_[slots_[slot]] == tag) return true;
  }
  return false;
}

TagQuery::TagQuery(std::vector<std::string> any_of, std::vector<std::string> all_of, bool untagged)
    : any_of_(std::move(any_of)), all_of_(std::move(all_of)), untagged_(untagged) {}

bool TagQuery::matches_everything() const noexcept {
  return any_of_.empty() && all_of_.empty() && !untagged_;
}

void TagQuery::probe(FilterSet filters, std::span<const std::uint8_t> has_untagged,
                     std::span<std::uint8_t> maybe) {
  if (any_of_.empty() && all_of_.empty()) {
    std::ranges::fill(maybe, untagged_ ? 0 : 1);
  } else {
    for (std::size_t start = 0; start < maybe.size(); start += kFiltersPerPass) {
      const std::size_t count = std::min(kFiltersPerPass, maybe.size() - start);
      probe_tagged({filters.blocks, filters.bounds.subspan(start, count + 1)},
                   maybe.subspan(start, count));
    }
  }
  if (!untagged_) return;
  assert(has_untagged.size() == maybe.size());
  for (std::size_t i = 0; i < maybe.size(); ++i) maybe[i] |= has_untagged[i];
}

// One pass. Each loop ends as soon as no further tag could change an answer.
void TagQuery::probe_tagged(FilterSet filters, std::span<std::uint8_t> maybe) const noexcept {
  std::array<std::uint8_t, kFiltersPerPass> storage;
  const std::span has_tag = std::span(storage).first(maybe.size());

  std::ranges::fill(maybe, any_of_.empty() ? 1 : 0);
  for (const TagHash hash : any_of_.hashes()) {
    filter::probe(filters, hash, has_tag);
    std::uint8_t all_pass = 1;
    for (std::size_t i = 0; i < maybe.size(); ++i) all_pass &= maybe[i] |= has_tag[i];
    if (all_pass != 0) break;
  }
  for (const TagHash hash : all_of_.hashes()) {
    filter::probe(filters, hash, has_tag);
    std::uint8_t any_passes = 0;
    for (std::size_t i = 0; i < maybe.size(); ++i) any_passes |= maybe[i] &= has_tag[i];
    if (any_passes == 0) break;
  }
}

bool TagQuery::matches(std::span<const std::string_view> tags) const noexcept {
  if (any_of_.empty() && all_of_.empty()) return !untagged_ || tags.empty();
  if (tags.empty()) return untagged_;
  // The required tags are distinct, so this ends within one more than the record has.
  for (const std::string_view required : all_of_.tags())
    if (std::ranges::find(tags, required) == tags.end()) return false;
  return any_of_.empty() ||
         std::ranges::any_of(tags, [this](std::string_view tag) { return any_of_.contains(tag); });
}

}  // namespace sluice::filter
