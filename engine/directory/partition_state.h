#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/directory/segment_name.h"

namespace sluice::engine {

// What the writer publishes about one partition. The state file holds it as it lies in memory.
struct PartitionState {
  // A writer has it in use, or did not close it.
  static constexpr std::uint32_t kOpen = 1;
  // Every key in it is one that routes to it. This is cleared durably before any other is written.
  static constexpr std::uint32_t kKeysRouted = 2;
  // No segment below `rewritten_offset` is waiting to have its index of version 1 replaced.
  static constexpr std::uint32_t kUpgraded = 4;
  // Some offsets may have no record, since the stream is compacted or records were erased.
  static constexpr std::uint32_t kHasGaps = 8;
  // It has been truncated, so a new segment's name needs a revision.
  static constexpr std::uint32_t kWasCut = 16;
  // `listed_ids_offset` has been set.
  static constexpr std::uint32_t kListsIds = 32;
  // Only in the file: the second half is stored, even if `deletions_epoch` is 0.
  static constexpr std::uint32_t kHasSecondHalf = 64;

  std::uint64_t first_offset = 0;
  std::uint64_t confirmed_offset = 0;  // Readers may go up to here.
  std::uint64_t flushed_offset = 0;    // Anything unreadable below this is damage.
  std::uint64_t segment_base = 0;      // Of the segment that is being written.
  std::uint64_t rewritten_offset = 0;  // Regrouping or compaction has dealt with all below this.
  std::uint32_t revision = 0;          // Goes up when segments are replaced.
  std::uint32_t epoch = 0;
  std::uint32_t flags = 0;
  // The epoch that began when compaction last dropped tombstones, or 0. While it is at work, this
  // is one more than `epoch`.
  std::uint32_t deletions_epoch = 0;

  // The second half, which is stored only once some of it is set.
  std::uint64_t deletions_end_offset = 0;  // Every tombstone that was dropped lay below this.
  std::uint64_t compacted_offset = 0;      // Records below this may have superseded others.
  // Below this, named producers may have records whose runs do not list their ids.
  std::uint64_t listed_ids_offset = 0;
  // For readers that come back once the runs which would tell them of a cut are trimmed.
  std::uint64_t last_cut_offset = 0;
  std::uint64_t earlier_cut_offset = 0;  // The lowest of the cuts that it did not undercut.
  std::uint32_t last_cut_epoch = 0;      // That it began, or 0.
  std::uint32_t earlier_cut_epoch = 0;   // The highest of those.
  std::uint64_t reserved = 0;

  // Of a partition that has had no record yet.
  static PartitionState starting_at(std::uint64_t offset) { return {offset, offset, offset}; }
  // What is safe to assume where the stored one is lost.
  static PartitionState lost() { return {.flags = kOpen | kHasGaps | kWasCut}; }

  // Takes in a truncation, after which `last` is the last segment.
  void cut_to(const SegmentName& last) {
    confirmed_offset = flushed_offset = std::max(last.base_offset, last.end_offset);
    segment_base = last.base_offset;
    // Only a replica that starts anew is cut below these.
    for (std::uint64_t* offset : {&first_offset, &compacted_offset, &deletions_end_offset}) {
      *offset = std::min(*offset, confirmed_offset);
    }
    rewritten_offset = std::min(rewritten_offset, confirmed_offset);
    listed_ids_offset = std::min(listed_ids_offset, confirmed_offset);
    revision = last.revision;
    flags |= kWasCut;
    note_cut(epoch + 1);
  }

  // Whatever followed `confirmed_offset` before this epoch has been taken back.
  void note_cut(std::uint32_t new_epoch) {
    if (last_cut_epoch != 0 && last_cut_offset < confirmed_offset) {
      if (earlier_cut_epoch == 0 || last_cut_offset < earlier_cut_offset)
        earlier_cut_offset = last_cut_offset;
      earlier_cut_epoch = last_cut_epoch;
    }
    last_cut_offset = confirmed_offset;
    epoch = last_cut_epoch = new_epoch;
  }

  bool has(std::uint32_t flag) const { return (flags & flag) != 0; }
  bool open() const { return has(kOpen); }
  bool is_empty() const { return first_offset == confirmed_offset; }
  bool needs_second_half() const {
    return deletions_epoch != 0 || compacted_offset != 0 || listed_ids_offset != 0 ||
           last_cut_epoch != 0;
  }
  // Whether the same files hold the same offsets, but for what has been appended.
  bool same_history(const PartitionState& other) const {
    return epoch == other.epoch && revision == other.revision && first_offset == other.first_offset;
  }
  friend bool operator==(const PartitionState&, const PartitionState&) = default;
};

}  // namespace sluice::engine
