// The promise of Record::tagged_fields, for records that get their tags from fields.
#pragma once

#include <bitset>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/limits.h"

namespace sluice::cli {

// By their places in Fields::tags. Later ones are never promised.
using TagFieldSet = std::bitset<limits::kMaxTaggedFields>;

// Whether a condition that equals the JSON number `written` to a whole number would look for the
// tag value `in_tag`. It would not for 1e2, or for 1.00000000000000000001, which is 1 as a double.
bool tag_stands_for_number(std::string_view in_tag, std::string_view written);

class TaggedFields {
 public:
  explicit TaggedFields(std::span<const std::string> paths);
  TaggedFields(const TaggedFields&) = delete;
  TaggedFields& operator=(const TaggedFields&) = delete;

  // Lasts until the next call, which allocates nothing.
  std::span<const std::string_view> without(TagFieldSet left_out) {
    return left_out.none() ? all_ : choose(left_out);
  }

 private:
  std::span<const std::string_view> choose(TagFieldSet left_out);

  std::vector<std::string> paths_;
  std::vector<std::string_view> all_;
  std::vector<std::string_view> chosen_;
};

}  // namespace sluice::cli
