#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/bloom.h"

namespace sluice::filter {

// Which records to return, by their tags. A record matches if it has one of `any_of` (when that is
// not empty) and all of `all_of`; with `untagged`, also if it has no tag. With `untagged` alone,
// only such records match; with nothing at all, every record does.
// Threads: one caller at a time.
class TagQuery {
 public:
  TagQuery() = default;
  TagQuery(std::vector<std::string> any_of, std::vector<std::string> all_of, bool untagged);

  bool matches_everything() const noexcept;

  // Sets maybe[i] to 0 if no record of chunk i can match, else to 1. has_untagged[i] is 1 if chunk
  // i holds a record with no tag.
  void probe(FilterSet filters, std::span<const std::uint8_t> has_untagged,
             std::span<std::uint8_t> maybe);

  // The exact check, on the real bytes of one record's tags. Allocates nothing.
  bool matches(std::span<const std::string_view> tags) const noexcept;

 private:
};

}  // namespace sluice::filter
