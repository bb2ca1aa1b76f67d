#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "filter/bloom.h"

namespace sluice::engine {

// Numbers distinct tag hashes from 0, in the order they are first seen. Its memory is reused.
class HashNumbering {
 public:
  std::uint32_t number(filter::TagHash hash) {
    const std::uint32_t known = find(hash);
    return known != kEmpty ? known : add(hash);
  }

  std::span<const filter::TagHash> distinct() const { return distinct_; }

  void clear() {
    // Newest first, so that each search still passes the slots that it passed when it was added.
    for (; !distinct_.empty(); distinct_.pop_back()) find(distinct_.back()) = kEmpty;
  }

 private:
  static constexpr std::uint32_t kEmpty = ~std::uint32_t{0};
  static constexpr std::size_t kMinSlots = 4096;

  std::uint32_t& find(filter::TagHash hash) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = std::to_underlying(hash) & mask;
    while (slots_[at] != kEmpty && distinct_[slots_[at]] != hash) at = (at + 1) & mask;
    return slots_[at];
  }

  // Apart, so that number() is small enough to be inlined.
  [[gnu::noinline]] std::uint32_t add(filter::TagHash hash) {
    if (4 * distinct_.size() >= slots_.size()) {
      slots_.assign(4 * slots_.size(), kEmpty);
      for (std::uint32_t each = 0; each < distinct_.size(); ++each) find(distinct_[each]) = each;
    }
    std::uint32_t& slot = find(hash);
    distinct_.push_back(hash);
    return slot = static_cast<std::uint32_t>(distinct_.size() - 1);
  }

  std::vector<std::uint32_t> slots_ = std::vector<std::uint32_t>(kMinSlots, kEmpty);
  std::vector<filter::TagHash> distinct_;
};

}  // namespace sluice::engine
