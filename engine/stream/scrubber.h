#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "engine/read/replay.h"
#include "sluice/engine.h"

namespace sluice::engine {

// Reads an engine's streams in the background, one at a time and at a limited rate, so that damage
// is reported before a reader meets it. A pass begins at a random place, so that a process which is
// often restarted comes to all of a stream in time.
// Threads: any but a worker. It works on the maintainer.
class Scrubber {
 public:
  Scrubber(io::Runtime& runtime, ReadPool& pool, const EngineOptions& options)
      : runtime_(runtime), pool_(pool), options_(options) {}

  void add(const std::shared_ptr<StreamLog>& log);
  // Waits for the step under way, and lets go of the stream's files.
  void remove(const std::shared_ptr<StreamLog>& log);

 private:
  struct Pass {
    std::shared_ptr<StreamLog> log;
    std::uint32_t partition = 0;
    std::size_t partitions_left = 0;
    std::vector<OffsetRange> ranges;  // Of this partition that are yet to be begun.
    std::unique_ptr<Replay> replay;
    std::uint64_t damaged_records = 0;  // In this partition.
  };

  void plan_pass(std::weak_ptr<StreamLog> log, io::Duration delay);
  void step();
  // Returns the bytes that it read.
  Result<std::uint64_t> read_on(Pass& pass);
  static void end_partition(Pass& pass);

  io::Runtime& runtime_;
  ReadPool& pool_;
  const EngineOptions& options_;

  std::mutex mutex_;
  std::set<std::shared_ptr<StreamLog>> logs_;
  std::deque<Pass> passes_;  // The first is under way.
  bool is_stepping_ = false;
};

}  // namespace sluice::engine
