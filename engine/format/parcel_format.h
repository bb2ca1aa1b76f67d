// The bytes of a Parcel: runs end to end behind a short header, or a base.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/run_content.h"
#include "sluice/replica.h"

namespace sluice::engine {

// What the receiver's state must allow for before it stores the runs.
struct ParcelHeader {
  static constexpr std::uint32_t kMagic = 0x3150'4c53;  // "SLP1"
  static constexpr std::uint32_t kHasStrayKeys = 1;
  static constexpr std::uint32_t kHasGaps = 2;
  static constexpr std::uint32_t kHasDroppedTombstones = 4;

  std::uint32_t magic = kMagic;
  std::uint32_t flags = 0;
};

struct ParcelRuns {
  std::uint32_t flags = 0;
  std::vector<RunContent> runs;
};

// Empty unless its runs follow each other and cover its offsets. Their checksums are not checked.
std::optional<ParcelRuns> parse_parcel(const Parcel& parcel);

// What a replica cannot learn from the runs that are left.
struct ParcelBase {
  // If set, the receiver gives up all that it has, and goes on there.
  std::optional<std::uint64_t> restart_offset;
  // As PartitionState's.
  std::uint64_t deletions_end_offset = 0;
  std::uint64_t compacted_offset = 0;
  std::uint64_t listed_ids_offset = 0;
  std::string marks;  // Of committed records, some of which are still to come.
};

std::string encode_base(const ParcelBase& base);
std::optional<ParcelBase> parse_base(std::string_view bytes);

}  // namespace sluice::engine
