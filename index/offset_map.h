#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "index/entries.h"

namespace sluice::index {

// Tells where each record of a large grouped run lies, so that a seek need not read the whole run.
// A run is cut into at most 256 *zones* of one size, and a chunk is in the zone where it begins.
class OffsetMap {
 public:
  static constexpr std::size_t kZones = 256;
  // A smaller run is read whole in about the time that its map would take.
  static constexpr std::uint32_t kMinRunBytes = std::uint32_t{128} << 10;

  // Records that follow each other by offset, within one run. Stored as it lies in memory.
  struct Stretch {
    std::uint64_t first_offset = 0;
    std::int64_t min_time_ns = kLatestNs;
    std::int64_t max_time_ns = kEarliestNs;
    std::uint32_t offset_count = 0;
    std::uint32_t zone_bytes = 0;
    std::uint32_t position = 0;  // Of its bytes, among the map's.
    std::uint16_t size_bytes = 0;
    std::uint16_t record_count = 0;

    std::uint64_t end_offset() const { return first_offset + offset_count; }
  };

  struct Record {
    std::int64_t time_ns;
    std::uint32_t offset_delta;
    std::uint32_t zone;
  };

  // The first few records between two offsets of one run, after those that are too early.
  struct Wanted {
    std::uint64_t from_offset = 0;
    std::uint64_t end_offset = 0;
    std::int64_t min_time_ns = kEarliestNs;
    std::uint32_t record_count = 1;
  };

  // These zones hold every wanted record before `end_offset`, which is past `from_offset`.
  struct Spot {
    std::bitset<kZones> zones;
    std::uint32_t zone_bytes = 1;
    std::uint64_t end_offset = 0;

    bool has(const ChunkEntry& chunk) const {
      return zones[chunk.position_in_run / zone_bytes % kZones];
    }
  };

  static std::uint32_t zone_bytes_for(const ChunkEntry& last_chunk) {
    return static_cast<std::uint32_t>(last_chunk.position_in_run / kZones + 1);
  }
  // The stretch to look in. Null if the run has no map, or no such record.
  static const Stretch* find(std::span<const Stretch> stretches, const Wanted& wanted);
  // `bytes` are the stretch's own. Empty if they do not fit it.
  static std::optional<Spot> locate(const Stretch& stretch, std::string_view bytes,
                                    const Wanted& wanted);
  static std::vector<Stretch> decode_stretches(std::string_view stored);

  void clear();
  // The records are in offset order. Their offsets are settled by begin_run_at.
  void add_run(std::span<const Record> records, std::uint32_t zone_bytes);
  void begin_run_at(std::uint64_t first_offset);
  // For a map whose records all have one time, which was not known when they were added.
  void set_time(std::int64_t time_ns);
  void append(const OffsetMap& later);

  std::optional<Spot> locate(const Wanted& wanted) const;

  std::span<const Stretch> stretches() const { return stretches_; }
  std::string_view bytes() const { return bytes_; }
  void assign(std::vector<Stretch> stretches, std::string_view bytes);

 private:
  void add_stretch(std::span<const Record> records, std::uint32_t zone_bytes);

  std::vector<Stretch> stretches_;
  std::size_t settled_count_ = 0;
  std::string bytes_;
};

static_assert(sizeof(OffsetMap::Stretch) == 40, "the stored format changed");

}  // namespace sluice::index
