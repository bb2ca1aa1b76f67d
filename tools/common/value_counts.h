#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace sluice::cli {

// Counts the records that have each value, in bounded memory. Once a new value does not fit, it
// takes no more of them, and goes on counting those that it has. So every count is exact.
class ValueCounts {
 public:
  struct Count {
    std::string_view value;  // Lasts as long as the ValueCounts.
    std::uint64_t records = 0;
  };

  ValueCounts(std::size_t max_values, std::size_t max_text_bytes)
      : max_values_(max_values), text_bytes_left_(max_text_bytes) {}

  // Each record has a number of its own, above 0, and counts once however often it has the value.
  void add(std::string_view value, std::uint64_t record_number);

  bool has_every_value() const noexcept { return !full_; }
  // The most common first, and then in the order of their bytes.
  std::vector<Count> sorted() const;

 private:
  struct Tally {
    std::uint64_t records = 0;
    std::uint64_t last_record_number = 0;
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, Tally, Hash, std::equal_to<>> tallies_;
  std::size_t max_values_;
  std::size_t text_bytes_left_;
  bool full_ = false;
};

}  // namespace sluice::cli
