#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/partition/partition_log.h"
#include "engine/read/selected_page.h"
#include "engine/read/window.h"
#include "index/query.h"
#include "sluice/stream.h"

namespace sluice::engine {

// Decides from the index which chunks a reader needs next, and merges them into reads.
class Planner {
 public:
  Planner(index::Query& query, std::size_t cursor_count);

  // Fills in a window whose `cursor` and `from` are set, and moves it on by at least one offset, to
  // `end_offset` at most. It stops at the first chance after `target_bytes`.
  Result<> plan(PartitionLog& log, const Snapshot& snapshot, std::uint64_t end_offset,
                std::size_t target_bytes, Window& window);
  // For a reader that goes backward. Finds the last stretch of `within` that has about
  // `target_bytes` to read. All after it can be passed over, so it may be empty. With
  // `may_pinpoint`, it takes only a few records of a large grouped run.
  Result<OffsetRange> find_last_stretch(PartitionLog& log, const Snapshot& snapshot,
                                        std::size_t cursor, OffsetRange within,
                                        std::size_t target_bytes, bool may_pinpoint);
  void stop_pinpointing() { uses_offset_maps_ = false; }
  void bypass_cache() { uses_cache_ = false; }
  // Even those from the archive, which are otherwise several times their target.
  void keep_windows_small() { enlarges_remote_windows_ = false; }

 private:
  struct KeptPage : SelectedPage {
    std::weak_ptr<OpenSegment> stored_in;  // Empty if it came from memory, where it may grow.
    std::optional<std::uint64_t> last_remote_offset;  // Where its last window in the archive began.
  };

  // Suits the window to a segment of which each read costs a request.
  void enter_archive(const Snapshot& snapshot, std::uint64_t end_offset, KeptPage& selected);
  // False if the page was passed over whole.
  Result<bool> load_page(Segment& segment, KeptPage& selected);
  void plan_page(const SelectedPage& selected);
  void plan_run(const SelectedPage& selected, std::size_t run_number);
  // False if the run is better read whole.
  bool pinpoint(const SelectedPage& selected, std::size_t run_number);
  void add_chunk(const index::RunEntry& run, const index::ChunkEntry& entry, bool wanted_for_tags);
  void stop_at_gap(std::uint64_t gap_end_offset);
  bool done() const;
  // False if the window need not look at the records from `first_offset` to the summary's end.
  bool admits(std::uint64_t first_offset, const index::Summary& summary) const;

  index::Query& query_;
  std::vector<KeptPage> pages_;  // Shared among the cursors, so that memory stays bounded.
  bool uses_offset_maps_ = true;
  bool uses_cache_ = true;
  bool enlarges_remote_windows_ = true;

  // Of the call in progress.
  PartitionLog* log_ = nullptr;
  Window* window_ = nullptr;
  std::uint64_t end_offset_ = 0;
  std::size_t target_bytes_ = 0;
  bool stopped_ = false;
};

// Passes over the segments from `offset` on that are too early for `times`, by a binary search of
// their headers. Returns the offset after them.
std::uint64_t skip_early_segments(const Snapshot& snapshot, std::uint64_t offset,
                                  const index::TimeBounds& times);

// The offset at which the history that `place` was taken from parts from the partition's own.
Result<std::uint64_t> find_parting(const Snapshot& snapshot, Place place);

}  // namespace sluice::engine
