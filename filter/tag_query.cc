#include "filter/tag_query.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <limits>
#include <utility>

#include "filter/bloom_kernels.h"
#include "io/support/short_bytes.h"

namespace sluice::filter {
namespace {

constexpr std::size_t kMaxScannedTags = 2;
constexpr std::size_t kSlotsPerTag = 4;  // Most look-ups miss, and a sparse table ends them early.
constexpr std::uint32_t kFreeSlot = std::numeric_limits<std::uint32_t>::max();

bool has_tag(const auto& tags, std::string_view tag) {
  return std::ranges::any_of(
      tags, [tag](std::string_view each) { return io::same_short_bytes(each, tag); });
}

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
  if (slots_.empty()) return has_tag(tags_, tag);
  const TagHash hash = hash_tag(tag);
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t slot = lower_half(hash) & mask; slots_[slot] != kFreeSlot;
       slot = (slot + 1) & mask) {
    if (hashes_[slots_[slot]] == hash && io::same_short_bytes(tags_[slots_[slot]], tag))
      return true;
  }
  return false;
}

TagQuery::TagQuery(std::vector<std::string> any_of, std::vector<std::string> all_of, bool untagged)
    : any_of_(std::move(any_of)), all_of_(std::move(all_of)), untagged_(untagged) {}

bool TagQuery::matches_everything() const noexcept {
  return any_of_.empty() && all_of_.empty() && !untagged_;
}

Predicate TagQuery::implied() const {
  using Kind = Predicate::Kind;
  Predicate tagged;
  if (!any_of_.empty()) {
    tagged.operands.push_back(
        {.kind = Kind::kTag, .values = {any_of_.tags().begin(), any_of_.tags().end()}});
  }
  for (const std::string& tag : all_of_.tags()) {
    tagged.operands.push_back({.kind = Kind::kTag, .values = {tag}});
  }
  if (!untagged_) return tagged;
  if (tagged.is_always_true()) return {.kind = Kind::kUntagged};
  return {.kind = Kind::kAny, .operands = {std::move(tagged), {.kind = Kind::kUntagged}}};
}

bool TagQuery::matches(std::span<const std::string_view> tags) const noexcept {
  if (any_of_.empty() && all_of_.empty()) return !untagged_ || tags.empty();
  if (tags.empty()) return untagged_;
  // The required tags are distinct, so this ends within one more than the record has.
  for (const std::string_view required : all_of_.tags())
    if (!has_tag(tags, required)) return false;
  return any_of_.empty() ||
         std::ranges::any_of(tags, [this](std::string_view tag) { return any_of_.contains(tag); });
}

}  // namespace sluice::filter
