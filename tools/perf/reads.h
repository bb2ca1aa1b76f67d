// The phases that read a stream that perf has filled. Each fails if a read returns the wrong
// records.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "perf/report.h"
#include "perf/usage.h"
#include "perf/workload.h"
#include "sluice/engine.h"

namespace sluice::cli::perf {

// One timed read of all that passes a filter.
struct ReadPass {
  Section section;
  double bytes_per_second = 0;  // From the drive.
  double busy_share = 0;        // Of the time, the reader's on a CPU.
  Usage usage;
};

class FilledStream {
 public:
  [[nodiscard]] static Outcome<FilledStream> open(const Engine& engine,
                                                  const std::filesystem::path& path);

  const Workload& workload() const { return workload_; }
  const StreamConfig& config() const { return config_; }
  std::uint64_t stored_bytes() const { return stored_bytes_; }
  std::vector<std::filesystem::path> segment_files() const;

  // Each of these two gives a cold pass, then a warm one.
  [[nodiscard]] Outcome<std::vector<ReadPass>> replay() const;
  [[nodiscard]] Outcome<std::vector<ReadPass>> filter(std::uint64_t value_count) const;
  [[nodiscard]] Outcome<Section> seek(std::uint64_t count) const;

  // Cold replays, one after another, which add to `body_bytes` as they go.
  [[nodiscard]] Outcome<> replay_until(const std::atomic<bool>& done,
                                       std::atomic<std::uint64_t>& body_bytes) const;

 private:
  // One that is kept open holds no records, but keeps its files open and what it has read of their
  // indexes.
  enum class Handle { kKeptOpen, kNewEachTime };
  struct Seeks {
    Histogram by_offset;
    Histogram by_time;
    std::uint64_t bytes_read = 0;
    std::uint64_t most_bytes_read = 0;
  };

  FilledStream(Engine engine, std::filesystem::path path)
      : engine_(std::move(engine)), path_(std::move(path)) {}

  void drop_page_cache() const;
  // A new handle, of which neither the engine nor the page cache holds anything.
  Outcome<Stream> open_cold() const;
  Outcome<std::vector<ReadPass>> read_twice(const char* key, const char* title,
                                            const Filter& filter, const Tally& expected) const;
  Outcome<Seeks> time_seeks(std::uint64_t count, Handle handle) const;

  Engine engine_;
  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_;
  Workload workload_;
  StreamConfig config_;
  std::vector<PartitionInfo> partitions_;  // Those that have records.
  std::uint64_t stored_bytes_ = 0;
  Tally all_records_;
};

}  // namespace sluice::cli::perf
