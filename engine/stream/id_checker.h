#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/partition/id_finder.h"
#include "engine/partition/stream_log.h"
#include "engine/read/read_pool.h"
#include "engine/write/append.h"

namespace sluice::engine {

// Decides, for one partition, whether a record whose id was too low to be stored is a duplicate or
// must be refused. It reads the log, so it runs after the records before it are confirmed.
// Threads: one caller at a time, and not a worker.
class IdChecker {
 public:
  IdChecker(std::shared_ptr<StreamLog> stream, std::uint32_t partition, ReadPool& pool)
      : stream_(std::move(stream)), log_(*stream_->partitions()[partition]), pool_(pool) {}

  // Fills in the duplicates and the refusals of the share's receipt.
  Result<> check(Share& share);

 private:
  struct Verdict {
    std::uint32_t record = 0;
    std::optional<Refusal::Reason> refusal;
    std::optional<std::uint64_t> original_offset;
  };

  IdFinder& finder_for(const std::string& producer);
  Result<std::vector<Verdict>> find_originals(const Share& share, const Mark& mark,
                                              const Snapshot& snapshot);
  Result<> compare_with_originals(const BatchData& batch, std::vector<Verdict>& verdicts) const;

  const std::shared_ptr<StreamLog> stream_;
  PartitionLog& log_;
  ReadPool& pool_;
  std::list<IdFinder> finders_;  // Of the producers that were checked last, the latest first.
  std::uint64_t removals_ = 0;
};

}  // namespace sluice::engine
