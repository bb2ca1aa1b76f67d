#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "index/entries.h"
#include "index/page.h"
#include "index/pruner.h"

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
  TimeBounds times;
  // No record outside these can match.
  std::uint64_t from_offset = 0;
  std::uint64_t end_offset = std::numeric_limits<std::uint64_t>::max();
  Pruner pruner;  // Of all that the filter implies.

  // False if no record from `first_offset` to the summary's end can match.
  bool admits(std::uint64_t first_offset, const Summary& summary) const {
    return times.admits(summary) && pruner.admits(first_offset, summary);
  }
  // Sets wanted[i] to 0 if no record of the page's chunk i can match, else to 1.
  // `stored_postings` is for those that the page does not hold.
  void select(const Page& page, std::vector<std::uint8_t>& wanted,
              const Pruner::ReadPostings& stored_postings = {});
};

}  // namespace sluice::index
