#include "engine/maintain/sweep.h"

#include <algorithm>
#include <span>
#include <vector>

#include "engine/directory/files.h"

namespace sluice::engine {
namespace {

// Their base offsets, whichever of their two files are there.
std::vector<std::uint64_t> unused_segments(const SegmentListing& listing,
                                           std::uint64_t first_offset) {
  const std::span<const std::uint64_t> live = untrimmed(listing.logs, first_offset);
  std::vector<std::uint64_t> unused = listing.merged_logs;
  unused.insert(unused.end(), listing.logs.begin(), listing.logs.end());
  unused.insert(unused.end(), listing.indexes.begin(), listing.indexes.end());
  std::erase_if(unused, [&](std::uint64_t base) { return std::ranges::binary_search(live, base); });
  std::ranges::sort(unused);
  unused.erase(std::ranges::unique(unused).begin(), unused.end());
  return unused;
}

// The state that does without them is durable first.
Result<> remove_segments(PartitionLog& log, std::span<const std::uint64_t> base_offsets) {
  StreamContext& stream = *log.stream();
  SLUICE_TRY(log.publish());
  SLUICE_TRY(stream.state.sync());
  for (const std::uint64_t base_offset : base_offsets) {
    for (const std::string_view suffix : {Layout::kLogSuffix, Layout::kIndexSuffix}) {
      SLUICE_TRY(remove_if_present(stream.disk,
                                   stream.layout.segment(log.partition(), base_offset, suffix)));
    }
  }
  return {};
}

}  // namespace

bool needs_sweep(const SegmentListing& listing, std::uint64_t first_offset) {
  return !listing.merge_marks.empty() || !unused_segments(listing, first_offset).empty();
}

Result<> sweep(PartitionLog& log) {
  StreamContext& stream = *log.stream();
  const std::uint32_t partition = log.partition();
  const std::string directory = stream.layout.partition(partition);
  const PartitionState state = SLUICE_TRY(log.state(PartitionLog::Look::kNot));
  const SegmentListing listing = SLUICE_TRY(list_segments(stream, partition));
  // A roll that failed can leave a segment that the log does not know, so its last one always
  // stays.
  const std::uint64_t first_offset = std::min(state.first_offset, state.segment_base);
  if (!needs_sweep(listing, first_offset)) return {};

  SLUICE_TRY(stream.disk.sync_directory(directory));
  if (const std::vector<std::uint64_t> unused = unused_segments(listing, first_offset);
      !unused.empty()) {
    // Followers learn that they must list the segments again before any goes.
    if (!listing.merged_logs.empty()) log.expect_rewrite(0);
    SLUICE_TRY(remove_segments(log, unused));
    if (!listing.merge_marks.empty()) SLUICE_TRY(stream.disk.sync_directory(directory));
  }
  for (const std::uint64_t base_offset : listing.merge_marks) {
    SLUICE_TRY(remove_if_present(
        stream.disk, stream.layout.segment(partition, base_offset, Layout::kMergeSuffix)));
  }
  return {};
}

}  // namespace sluice::engine
