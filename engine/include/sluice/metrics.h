#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "sluice/error.h"
#include "sluice/positions.h"
#include "sluice/stream.h"

namespace sluice {

struct LatencyHistogram {
  struct Bucket {
    std::chrono::nanoseconds below{};  // The last bucket's is nanoseconds::max().
    std::uint64_t count = 0;           // Of those that no earlier bucket has.
  };
  std::vector<Bucket> buckets;
  std::chrono::nanoseconds sum{};
};

// The counts are of what was done through this Stream and its copies since it was opened, and only
// grow. Bytes are of bodies.
struct PartitionMetrics {
  std::uint32_t partition = 0;

  std::uint64_t records_in = 0;
  std::uint64_t bytes_in = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t untagged_records = 0;
  // From a batch's acceptance to its confirm in this partition.
  LatencyHistogram confirm_latency;

  std::uint64_t records_out = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t chunks_skipped = 0;
  std::uint64_t bloom_false_positives = 0;

  // The greatest of each figure among the named consumers, in whichever process they run.
  Lag lag;

  std::uint64_t segments_begun = 0;  // By appends and seals: the first, and one at each roll.
  // All that regrouping and compaction have written, not just bodies.
  std::uint64_t rewritten_bytes = 0;

  std::uint64_t scrubbed_bytes = 0;  // As they are stored.
  // That the scrub could not read. This falls again once a whole pass has found fewer.
  std::uint64_t damaged_records = 0;
};

// One for each partition, in order. Reads a little from the disk for each consumer that lags.
// Threads: any number of callers at once.
[[nodiscard]] Result<std::vector<PartitionMetrics>> metrics(const Stream& stream);

}  // namespace sluice
