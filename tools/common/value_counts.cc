#include "common/value_counts.h"

#include <algorithm>
#include <utility>

namespace sluice::cli {

void ValueCounts::add(std::string_view value, std::uint64_t record_number) {
  auto found = tallies_.find(value);
  if (found == tallies_.end()) {
    full_ = full_ || tallies_.size() == max_values_ || value.size() > text_bytes_left_;
    if (full_) return;
    text_bytes_left_ -= value.size();
    found = tallies_.emplace(value, Tally()).first;
  }
  Tally& tally = found->second;
  if (std::exchange(tally.last_record_number, record_number) != record_number) ++tally.records;
}

std::vector<ValueCounts::Count> ValueCounts::sorted() const {
  std::vector<Count> counts;
  counts.reserve(tallies_.size());
  for (const auto& [value, tally] : tallies_) counts.push_back({value, tally.records});
  std::ranges::sort(counts, [](const Count& left, const Count& right) {
    return left.records != right.records ? left.records > right.records : left.value < right.value;
  });
  return counts;
}

}  // namespace sluice::cli
