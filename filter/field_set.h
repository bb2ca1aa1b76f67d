#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::filter {

// A tag is "field:value" by custom. Without a colon, its field is the empty name.
inline std::string_view field_of(std::string_view tag) noexcept {
  const std::size_t colon = tag.find(':');
  return tag.substr(0, colon == std::string_view::npos ? 0 : colon);
}

// The names of a few fields, in order.
class FieldSet {
 public:
  static constexpr std::size_t kMaxFields = 32;
  static constexpr std::size_t kMaxNameBytes = 255;

  // Passes over a name that is too long, or one too many.
  void add(std::string_view name) {
    const auto place = std::ranges::lower_bound(names_, name, std::less());
    if (names_.size() < kMaxFields && name.size() <= kMaxNameBytes &&
        (place == names_.end() || *place != name)) {
      names_.emplace(place, name);
    }
  }
  template <typename Keep>
  void keep_if(Keep keep) {
    std::erase_if(names_, std::not_fn(keep));
  }
  void intersect(const FieldSet& other) {
    keep_if([&](std::string_view name) { return other.contains(name); });
  }
  void clear() noexcept { names_.clear(); }

  bool contains(std::string_view name) const noexcept {
    return std::ranges::binary_search(names_, name, std::less());
  }
  bool empty() const noexcept { return names_.empty(); }
  std::span<const std::string> names() const noexcept { return names_; }

  // Each name follows its size in one byte.
  void encode(std::string& to) const {
    for (const std::string& name : names_) to.append(1, static_cast<char>(name.size())) += name;
  }
  static FieldSet decode(std::string_view bytes) {
    FieldSet fields;
    while (!bytes.empty()) {
      const std::size_t size_bytes = static_cast<unsigned char>(bytes.front());
      if (size_bytes >= bytes.size()) return {};
      fields.add(bytes.substr(1, size_bytes));
      bytes.remove_prefix(1 + size_bytes);
    }
    return fields;
  }

 private:
  std::vector<std::string> names_;
};

}  // namespace sluice::filter
