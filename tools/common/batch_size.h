#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "sluice/stream.h"

namespace sluice::cli {

// `wanted_bytes`, or half a segment on a stream with a size limit: a batch is never split, and may
// all go to one partition.
inline std::size_t batch_bytes_for(const StreamConfig& config, std::size_t wanted_bytes) {
  if (!config.max_bytes) return wanted_bytes;
  return std::min<std::uint64_t>({wanted_bytes, config.segment_bytes / 2, *config.max_bytes / 8});
}

}  // namespace sluice::cli
