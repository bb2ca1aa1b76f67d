#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "io/checksum.h"

namespace sluice::engine {

// The newest offset of each key, in a fixed amount of memory. Keys are told apart by 128 bits of
// hash, with seeds that no producer can know.
class KeyMap {
 public:
  KeyMap(std::uint64_t max_keys, std::size_t max_memory_bytes, std::uint64_t low_seed,
         std::uint64_t high_seed)
      : slots_(std::max<std::uint64_t>(
            std::min(max_keys + max_keys / 2, max_memory_bytes / sizeof(Slot)), kMinSlots)),
        low_seed_(low_seed),
        high_seed_(high_seed) {}

  // Offsets come in ascending order. False, changing nothing, if there is no room for a new key.
  bool note(std::string_view key, std::uint64_t offset) {
    const Slot wanted = hash(key);
    Slot& slot = slots_[find(wanted)];
    if (slot.next_offset == 0) {
      if (keys_ >= slots_.size() / 5 * 4) return false;
      ++keys_;
    }
    slot = {wanted.low, wanted.high, offset + 1};
    return true;
  }

  bool has_newer(std::string_view key, std::uint64_t offset) const {
    return slots_[find(hash(key))].next_offset > offset + 1;
  }

 private:
  static constexpr std::size_t kMinSlots = 10;

  struct Slot {
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    std::uint64_t next_offset = 0;  // 0 if the slot is empty.
  };

  Slot hash(std::string_view key) const {
    return {io::checksum(key, low_seed_), io::checksum(key, high_seed_)};
  }

  std::size_t find(const Slot& wanted) const {
    std::size_t at = wanted.low % slots_.size();
    while (slots_[at].next_offset != 0 &&
           (slots_[at].low != wanted.low || slots_[at].high != wanted.high)) {
      if (++at == slots_.size()) at = 0;
    }
    return at;
  }

  std::vector<Slot> slots_;
  std::size_t keys_ = 0;
  std::uint64_t low_seed_;
  std::uint64_t high_seed_;
};

}  // namespace sluice::engine
