#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/directory/stream_context.h"
#include "sluice/replica.h"

namespace sluice::engine {

// What a partition's replica has promised, and where the epochs of its log begin.
// Threads: any but a worker.
class ReplicaFile {
 public:
  struct Contents {
    std::uint64_t owner = 0;
    std::uint32_t promised_epoch = 0;
    bool is_whole = false;
    // Those beyond the log's end count only once it has reached them.
    std::vector<LogPoint> markers = {LogPoint{}};
    friend bool operator==(const Contents&, const Contents&) = default;
  };

  ReplicaFile(StreamContext& stream, std::uint32_t partition)
      : stream_(stream), partition_(partition) {}

  // A file that is missing or damaged is that of a replica which is yet to be enrolled.
  Result<Contents> read();
  // Durably. After a failure, either the old or the new contents may be found after a restart.
  Result<> update(const std::function<void(Contents&)>& change);

  // Before recovery removes the traces of flushed runs that are gone.
  Result<> note_loss();
  std::uint64_t losses() const { return losses_; }
  std::atomic<bool>& has_cut_torn_tail() { return has_cut_torn_tail_; }

 private:
  Result<> load();  // Needs `mutex_`.

  StreamContext& stream_;
  const std::uint32_t partition_;
  std::atomic<std::uint64_t> losses_ = 0;
  std::atomic<bool> has_cut_torn_tail_ = false;

  std::mutex mutex_;
  std::optional<Contents> contents_;
  bool may_differ_ = false;  // From the file.
};

}  // namespace sluice::engine
