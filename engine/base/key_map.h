#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "io/checksum.h"

namespace sluice::engine {

// Keys are told apart by 128 bits of hash, with seeds that no producer can know.
struct KeyHash {
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  friend bool operator==(const KeyHash&, const KeyHash&) = default;
};

struct KeyHasher {
  KeyHash operator()(std::string_view key) const {
    return {io::checksum(key, low_seed), io::checksum(key, high_seed)};
  }

  std::uint64_t low_seed = 0;
  std::uint64_t high_seed = 0;
};

// The newest offset of each key, in a fixed amount of memory.
class KeyMap {
 public:
  KeyMap(std::uint64_t max_keys, std::size_t max_memory_bytes)
      : slots_(std::max<std::uint64_t>(
            std::min(max_keys + max_keys / 2, max_memory_bytes / sizeof(Slot)), kMinSlots)) {}

  // A key's offsets come in ascending order. False, changing nothing, if there is no room for a new
  // key.
  bool note(KeyHash key, std::uint64_t offset) {
    Slot& slot = slots_[find(key)];
    if (slot.next_offset == 0) {
      if (keys_ >= slots_.size() / 5 * 4) return false;
      ++keys_;
    }
    slot = {key, offset + 1};
    return true;
  }

  std::optional<std::uint64_t> offset_of(KeyHash key) const {
    const std::uint64_t next_offset = slots_[find(key)].next_offset;
    return next_offset == 0 ? std::nullopt : std::optional(next_offset - 1);
  }
  bool has_newer(KeyHash key, std::uint64_t offset) const {
    return slots_[find(key)].next_offset > offset + 1;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : slots_) {
      if (slot.next_offset != 0) visit(slot.key, slot.next_offset - 1);
    }
  }
  std::size_t memory_bytes() const { return slots_.size() * sizeof(Slot); }

 private:
  static constexpr std::size_t kMinSlots = 10;

  struct Slot {
    KeyHash key;
    std::uint64_t next_offset = 0;  // 0 if the slot is empty.
  };

  std::size_t find(KeyHash key) const {
    std::size_t at = key.low % slots_.size();
    while (slots_[at].next_offset != 0 && slots_[at].key != key) {
      if (++at == slots_.size()) at = 0;
    }
    return at;
  }

  std::vector<Slot> slots_;
  std::size_t keys_ = 0;
};

}  // namespace sluice::engine
