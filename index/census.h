#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/bloom.h"

namespace sluice::index {

// Estimates how many values each field of the tags has, from the lowest of their hashes. It keeps
// the first fields by name, so it comes out the same in whatever order it is put together.
class Census {
 public:
  struct Field {
    std::string name;
    std::uint64_t sightings = 0;  // Of a value in a chunk.
    std::vector<std::uint32_t> lowest_hashes;

    std::uint64_t estimate_values() const;
  };

  // Once for each chunk that has the tag.
  void add(std::string_view tag, filter::TagHash hash);
  void merge(const Census& other);
  void clear() { fields_.clear(); }

  std::span<const Field> fields() const { return fields_; }

  void encode(std::string& to) const;
  static std::optional<Census> decode(std::string_view bytes);

 private:
  // Null if there is no room for it.
  Field* find_or_add(std::string_view name);

  std::vector<Field> fields_;
};

}  // namespace sluice::index
