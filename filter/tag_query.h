#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/bloom.h"
#include "filter/predicate.h"

namespace sluice::filter {

// Which records to return, by their tags. A record matches if it has one of `any_of` (when that is
// not empty) and all of `all_of`; with `untagged`, also if it has no tag. With `untagged` alone,
// only such records match; with nothing at all, every record does.
class TagQuery {
 public:
  TagQuery() = default;
  TagQuery(std::vector<std::string> any_of, std::vector<std::string> all_of, bool untagged);

  bool matches_everything() const noexcept;

  // For the index.
  Predicate implied() const;

  // The exact check, on the real bytes of one record's tags. Allocates nothing.
  bool matches(std::span<const std::string_view> tags) const noexcept;

 private:
  // Distinct tags with their hashes.
  class TagSet {
   public:
    TagSet() = default;
    explicit TagSet(std::vector<std::string> tags);

    bool empty() const noexcept { return tags_.empty(); }
    std::span<const std::string> tags() const noexcept { return tags_; }
    bool contains(std::string_view tag) const noexcept;

   private:
    std::vector<std::string> tags_;
    std::vector<TagHash> hashes_;
    // An open-addressed table of indexes into the above. Empty if a scan is faster.
    std::vector<std::uint32_t> slots_;
  };

  TagSet any_of_;
  TagSet all_of_;
  bool untagged_ = false;
};

}  // namespace sluice::filter
