#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "engine/base/key_map.h"

namespace sluice::engine {

// What the KeyTables of an engine have left to share.
using KeyTableBudget = std::atomic<std::size_t>;

// The last offset of every key that has a record at or after from_offset(). When it can grow no
// more, it forgets the older half of its keys, and that offset moves up.
class KeyTable {
 public:
  using Entry = std::pair<KeyHash, std::uint64_t>;

  KeyTable(KeyTableBudget& budget, std::uint64_t next_offset);
  KeyTable(const KeyTable&) = delete;
  KeyTable& operator=(const KeyTable&) = delete;
  ~KeyTable();

  std::uint64_t from_offset() const { return from_offset_; }
  std::optional<std::uint64_t> find(KeyHash key) const { return keys_.offset_of(key); }
  void note(KeyHash key, std::uint64_t offset);

  bool has_forgotten() const { return has_forgotten_; }
  // `older` has the records from `from_offset` up to this one's, newest first.
  void extend_back(std::span<const Entry> older, std::uint64_t from_offset);

 private:
  bool grow();
  void forget_older_half();
  // Keeps the keys from `from_offset` on.
  void rebuild(std::size_t memory_bytes, std::uint64_t from_offset);

  KeyTableBudget& budget_;
  KeyMap keys_;
  std::size_t taken_bytes_ = 0;
  std::uint64_t from_offset_;
  bool has_forgotten_ = false;
};

}  // namespace sluice::engine
