#include "ingest/input/tagged_fields.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>

namespace sluice::cli {

bool tag_stands_for_number(std::string_view in_tag, std::string_view written) {
  double number = 0;
  if (std::from_chars(written.begin(), written.end(), number).ec != std::errc()) return false;
  if (number != std::trunc(number)) return true;
  // From here on doubles skip whole numbers, so only plain digits say which one is meant.
  if (std::abs(number) >= 0x1p53) return written.find_first_of(".eE") == std::string_view::npos;
  std::array<char, 20> digits{};
  const auto end = std::to_chars(digits.begin(), digits.end(), static_cast<std::int64_t>(number));
  return in_tag == std::string_view(digits.data(), end.ptr);
}

TaggedFields::TaggedFields(std::span<const std::string> paths)
    : paths_(paths.begin(), paths.end()) {
  paths_.resize(std::min(paths_.size(), limits::kMaxTaggedFields));
  all_.assign(paths_.begin(), paths_.end());
  chosen_.reserve(all_.size());
}

std::span<const std::string_view> TaggedFields::choose(TagFieldSet left_out) {
  chosen_.clear();
  for (std::size_t place = 0; place < all_.size(); ++place) {
    if (!left_out[place]) chosen_.push_back(all_[place]);
  }
  return chosen_;
}

}  // namespace sluice::cli
