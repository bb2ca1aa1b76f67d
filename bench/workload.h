// The records and streams that the benchmarks share.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <filesystem>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "bench/must.h"
#include "sluice/sluice.h"

namespace sluice::bench {

struct Settings {
  std::filesystem::path directory;  // Removed when the program ends.
  std::int64_t stream_bytes = 0;    // Of the bodies in each stream.
};

// Set by main, before any benchmark runs.
Settings& settings();

// Records of one size and rising times, each with one tag drawn at random.
class Workload {
 public:
  // From a benchmark's first two arguments: see kArgumentNames. With 0 tag values, untagged.
  explicit Workload(const benchmark::State& state);

  static inline const std::vector<std::string> kArgumentNames = {"body_bytes", "tag_values"};

  static std::string tag(std::int64_t value) { return "office:" + std::to_string(value); }
  static Time time_of(std::int64_t offset) { return Time(std::chrono::milliseconds(offset)); }

  std::string name() const;
  std::int64_t stream_records() const;

  void add_next(Batch& batch);
  // Appends stream_records() records in pipelined batches, and waits for their confirms.
  void fill(const Stream& stream);
  // Reports rates for this many records.
  void report(benchmark::State& state, std::int64_t records) const;

  static constexpr std::size_t kBatchBytes = std::size_t{1} << 20;

 private:
  std::string body_;
  std::vector<std::string> tags_;
  std::minstd_rand random_;
  std::int64_t next_offset_ = 0;
};

}  // namespace sluice::bench
