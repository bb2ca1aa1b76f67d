#pragma once

#include <cstdint>
#include <vector>

#include "filter/tag_query.h"
#include "index/entries.h"
#include "index/page.h"

namespace sluice::index {

// The times that a reader wants. Every bound is inclusive.
struct TimeBounds {
  std::int64_t min_time_ns = kEarliestNs;
  std::int64_t max_time_ns = kLatestNs;
  std::int64_t min_append_time_ns = kEarliestNs;

  bool admits_everything() const {
    return min_time_ns == kEarliestNs && max_time_ns == kLatestNs &&
           min_append_time_ns == kEarliestNs;
  }

  // False only if no record with a time in this range, appended by this time, is wanted.
  bool admits(std::int64_t from_ns, std::int64_t to_ns, std::int64_t append_time_ns) const {
    return to_ns >= min_time_ns && from_ns <= max_time_ns && append_time_ns >= min_append_time_ns;
  }

  // Lost records could have had any time, so a reader must come to them.
  bool admits(const Summary& summary) const {
    return summary.has_loss() ||
           admits(summary.min_time_ns, summary.max_time_ns, summary.append_time_ns);
  }
};

// Picks the chunks that a reader must read.
struct Query {
  filter::TagQuery tags;
  TimeBounds times;

  // Sets wanted[i] to 0 if no record of the page's chunk i can match, else to 1.
  void select(const Page& page, std::vector<std::uint8_t>& wanted);

  std::vector<std::uint8_t> untagged_scratch;
};

}  // namespace sluice::index
