#pragma once

#include <array>
#include <cstdint>

namespace sluice::engine {

// What the writer publishes about one partition. The state file holds it as it lies in memory.
struct PartitionState {
  // A writer has it in use, or did not close it.
  static constexpr std::uint32_t kOpen = 1;
  // Every key in it is one that routes to it. This is cleared durably before any other is written.
  static constexpr std::uint32_t kKeysRouted = 2;
  // No segment below `rewritten_offset` is waiting to have its index of version 1 replaced.
  static constexpr std::uint32_t kUpgraded = 4;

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

  // The second half, which is stored only once `deletions_epoch` is set.
  std::uint64_t deletions_end_offset = 0;  // Every tombstone that was dropped lay below this.
  std::array<std::uint64_t, 6> reserved{};

  bool has(std::uint32_t flag) const { return (flags & flag) != 0; }
  bool open() const { return has(kOpen); }
  // Whether the same files hold the same offsets, but for what has been appended.
  bool same_history(const PartitionState& other) const {
    return epoch == other.epoch && revision == other.revision && first_offset == other.first_offset;
  }
  friend bool operator==(const PartitionState&, const PartitionState&) = default;
};

}  // namespace sluice::engine
