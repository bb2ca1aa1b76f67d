// Which of the files in a partition's directory make up its log.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/segment/segment_source.h"

namespace sluice::engine {

struct SegmentListing {
  // Those of `logs` from the one that holds `first_offset`.
  std::span<const SegmentName> untrimmed(std::uint64_t first_offset) const;
  // What `published` comes to, if its writer truncated the partition and did not live to say so.
  PartitionState with_cut(PartitionState published) const;
  // The names of the files that are trimmed, replaced or left over, in the order to delete them.
  std::vector<std::string> unused_files(std::uint64_t first_offset) const;

  bool is_evicted(const SegmentName& name) const {
    return std::ranges::binary_search(evicted, name);
  }

  // Ascending, without those that are replaced. Each has a log, a stub or both.
  std::vector<SegmentName> logs;
  std::vector<SegmentName> replaced_logs;
  std::vector<SegmentName> indexes;  // Ascending, as are the next two.
  std::vector<SegmentName> stubs;
  std::vector<SegmentName> evicted;  // Those of `stubs` that have no log.
  std::vector<SegmentName> merge_marks;
  bool has_unfinished_files = false;
};

// Whether segments that are no longer the partition's would count again without this file.
bool hides_other_files(std::string_view file);

// A partition has no directory until its first append. With a live writer's revision, a truncation
// that it has yet to publish is passed over.
Result<SegmentListing> list_segments(const SegmentContext& context,
                                     std::optional<std::uint32_t> live_revision = {});

}  // namespace sluice::engine
