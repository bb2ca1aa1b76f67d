#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/write/key_table.h"
#include "sluice/error.h"

namespace sluice::engine {

// Asks a partition's log what its KeyTable does not know.
struct KeySearch {
  // The offset of each key's last record.
  using Answers = std::map<std::string, Result<std::optional<std::uint64_t>>, std::less<>>;

  Answers answers;  // To be filled in.
  // If set, it also lists the keys of some records before this offset, and moves it back past them.
  std::optional<std::uint64_t> older_from_offset;
  std::vector<KeyTable::Entry> older;
  KeyHasher hash_key;
  std::uint64_t generation = 0;  // Tells whether the table has forgotten keys since it asked.
};

// It blocks, and does not throw.
using SearchKeys = std::function<void(KeySearch&)>;

}  // namespace sluice::engine
