#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/directory/stream_context.h"
#include "engine/partition/partition_log.h"

namespace sluice::engine {

// The partitions of an open stream: all that its readers need.
// Threads: any but a worker.
class StreamLog {
 public:
  StreamLog(std::shared_ptr<StreamContext> context, SegmentCache& cache, Stores& stores,
            std::uint32_t partition_count);

  StreamContext& context() const { return *context_; }
  ArchiveLink& archive() const { return partitions_.front()->context()->source->archive(); }
  const std::vector<std::shared_ptr<PartitionLog>>& partitions() const { return partitions_; }

  // Makes sure that the partitions' waiters are woken by appends, whichever process makes them.
  Result<> watch();

  void wake_all_readers();

  // In order and without repeats. None means all.
  Result<std::vector<std::uint32_t>> select_partitions(std::span<const std::uint32_t> wanted) const;
  std::unexpected<Error> no_such_partition(std::uint32_t partition) const;

 private:
  void on_files_changed();
  void wake_readers_of_changes();
  // False if the state file's list does not reach back to the last look.
  bool wake_readers_of_listed_changes();
  void wake_readers_of_changed_slots();

  const std::shared_ptr<StreamContext> context_;
  std::vector<std::shared_ptr<PartitionLog>> partitions_;

  // What the watch's thread saw last.
  std::optional<StateFile::Changes> changes_;
  std::string slots_;
  bool writer_publishing_ = false;

  std::mutex mutex_;
  std::unique_ptr<io::Watch> watch_;  // Last, so that it stops first.
};

}  // namespace sluice::engine
