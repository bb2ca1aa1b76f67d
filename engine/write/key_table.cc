#include "engine/write/key_table.h"

#include <algorithm>
#include <vector>

namespace sluice::engine {
namespace {

// Each table has this much outside the budget, so that it works however many there are.
constexpr std::size_t kFirstTableBytes = std::size_t{3} << 10;

KeyMap key_map_of(std::size_t memory_bytes) { return {memory_bytes, memory_bytes}; }

}  // namespace

KeyTable::KeyTable(KeyTableBudget& budget, std::uint64_t next_offset)
    : budget_(budget), keys_(key_map_of(kFirstTableBytes)), from_offset_(next_offset) {}

KeyTable::~KeyTable() { budget_ += taken_bytes_; }

void KeyTable::note(KeyHash key, std::uint64_t offset) {
  while (!keys_.note(key, offset)) {
    if (!grow()) forget_older_half();
  }
}

void KeyTable::extend_back(std::span<const Entry> older, std::uint64_t from_offset) {
  for (const auto& [key, offset] : older) {
    if (find(key)) continue;
    while (!keys_.note(key, offset)) {
      has_forgotten_ = !grow();
      if (has_forgotten_) return;
    }
  }
  from_offset_ = from_offset;
}

bool KeyTable::grow() {
  const std::size_t more_bytes = keys_.memory_bytes();
  for (std::size_t left = budget_; left >= more_bytes;) {
    if (!budget_.compare_exchange_weak(left, left - more_bytes)) continue;
    taken_bytes_ += more_bytes;
    rebuild(2 * keys_.memory_bytes(), 0);
    return true;
  }
  return false;
}

void KeyTable::forget_older_half() {
  std::vector<std::uint64_t> offsets;
  keys_.for_each([&](KeyHash /*key*/, std::uint64_t offset) { offsets.push_back(offset); });
  const auto middle = offsets.begin() + std::ssize(offsets) / 2;
  std::ranges::nth_element(offsets, middle);
  rebuild(keys_.memory_bytes(), *middle);
  from_offset_ = std::max(from_offset_, *middle);
  has_forgotten_ = true;
}

void KeyTable::rebuild(std::size_t memory_bytes, std::uint64_t from_offset) {
  KeyMap kept = key_map_of(memory_bytes);
  keys_.for_each([&](KeyHash key, std::uint64_t offset) {
    if (offset >= from_offset) kept.note(key, offset);
  });
  keys_ = std::move(kept);
}

}  // namespace sluice::engine
