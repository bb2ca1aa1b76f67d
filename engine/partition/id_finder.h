#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/format/stored_ids.h"
#include "engine/partition/snapshot.h"

namespace sluice::engine {

// Finds out what became of a named producer's old publishing ids in one partition.
//
// The index says which page has the producer's first mark at or above an id, and the runs of that
// page list their ids. A resend comes in order, so the finder keeps the list that it read last, and
// goes on from there.
class IdFinder {
 public:
  struct Fate {
    bool never_stored = false;
    // If neither is set, retention, compaction or damage has taken the evidence.
    std::optional<std::uint64_t> offset;
  };

  explicit IdFinder(std::string producer) : producer_(std::move(producer)) {}

  const std::string& producer() const { return producer_; }

  // `mark` is the producer's in `snapshot`, and is not below `id`.
  Result<Fate> find(const Snapshot& snapshot, const Mark& mark, std::uint64_t id);

  std::size_t span_count() const { return known_ ? known_->spans.size() : 0; }
  // Frees the list, and keeps the place that a resend has come to.
  void forget_spans();

 private:
  // What the index of one segment says about an id.
  struct Sighting {
    bool has_lower_mark = false;
    std::optional<std::uint64_t> page_offset;  // Of the first page with a mark that is not lower.
    std::uint64_t page_mark = 0;               // The highest in that page.
  };

  // All that is known about the ids from `from_id` through `through_id`.
  struct Known {
    std::uint64_t from_id = 0;
    std::uint64_t through_id = 0;
    std::vector<IdSpan> spans;
    std::uint64_t resume_offset = 0;  // Higher ids lie at or after this.
  };

  Result<Known> search_forward(const Snapshot& snapshot, const Mark& mark, std::uint64_t id,
                               std::uint64_t from_offset) const;
  Result<Known> search_backward(const Snapshot& snapshot, const Mark& mark, std::uint64_t id) const;
  Result<Sighting> scan_marks(OpenSegment& segment, std::uint64_t from_offset,
                              std::uint64_t end_offset, std::uint64_t id) const;
  Result<Known> read_page(OpenSegment& segment, const Sighting& sighting, std::uint64_t id) const;

  std::string producer_;
  std::optional<Known> known_;
  std::uint64_t last_id_ = 0;  // That was asked about.
};

}  // namespace sluice::engine
