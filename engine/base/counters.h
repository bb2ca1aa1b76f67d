#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace sluice::engine {

// Only grows. Threads: any.
class Counter {
 public:
  void add(std::uint64_t amount) {
    if (amount != 0) value_.fetch_add(amount, std::memory_order_relaxed);
  }
  std::uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

// What this process has done with one partition since it opened the stream. Bytes are of bodies.
struct PartitionCounters {
  static constexpr std::size_t kLatencyBuckets = 28;

  void note_confirm(std::chrono::nanoseconds latency) {
    const auto latency_ns = static_cast<std::uint64_t>(latency.count());
    confirms_by_latency[std::min<std::size_t>(std::bit_width(latency_ns / 1000),
                                              kLatencyBuckets - 1)]
        .add(1);
    confirm_latency_sum_ns.add(latency_ns);
  }

  Counter records_in;
  Counter bytes_in;
  Counter duplicates;
  Counter untagged_records;
  // From a batch's acceptance to its confirm here. Bucket i has those below 2^i microseconds that
  // no earlier one has, and the last has all the rest.
  std::array<Counter, kLatencyBuckets> confirms_by_latency;
  Counter confirm_latency_sum_ns;

  Counter segments_begun;
  Counter rewritten_bytes;  // As they are stored.
  Counter scrubbed_bytes;   // Likewise.
  std::atomic<std::uint64_t> damaged_records = 0;

  Counter records_out;
  Counter bytes_out;
  Counter chunks_skipped;
  Counter bloom_false_positives;
};

}  // namespace sluice::engine
