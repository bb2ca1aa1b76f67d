#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/directory/writer_lock.h"
#include "engine/partition/stream_log.h"
#include "engine/stream/caretaker.h"
#include "engine/stream/core.h"
#include "engine/write/append.h"
#include "engine/write/partition_writer.h"

namespace sluice::engine {

// The writing side of an open stream.
// Threads: any number of callers at once.
class StreamWriter {
 public:
  struct Manner {
    bool holds_upkeep = false;
    bool is_replica = false;  // A plain stream becomes one.
  };

  // Recovers each partition that needs it. It takes the lock only if it succeeds.
  static Result<std::unique_ptr<StreamWriter>> open(Core& core,
                                                    const std::shared_ptr<StreamLog>& shared_log,
                                                    const StreamConfig& config, Manner manner,
                                                    WriterLock& lock);

  Result<std::shared_ptr<ProducerCore>> add_producer(const ProducerOptions& options);
  void remove_producer(ProducerCore& producer);

  Caretaker& caretaker() const { return *caretaker_; }
  PartitionWriter& partition(std::uint32_t number) const { return *partitions_[number]; }
  bool closing() const { return closing_; }
  const WriterSettings& settings() const { return partitions_.front()->settings(); }
  // Whether a large part would have to wait for its worker.
  bool has_backlog_for(const Routes& routes) const;
  void submit(const std::shared_ptr<Append>& append, EncodedParts encoded) noexcept;
  Codec codec() const { return codec_; }
  // If so, workers want to see the keys of batches that their callers have encoded.
  bool tracks_keys() const { return tracks_keys_; }
  void reconfigure(const StreamConfig& config);

  // Runs `change` while the stream is still this process's to change.
  Result<> while_open(const std::function<Result<>()>& change);

  // Of all that is confirmed.
  Result<> flush();
  // Every call returns the first one's result. That one can have the lock, instead of freeing it.
  Result<> close(std::optional<WriterLock>* keep_lock = nullptr);

 private:
  StreamWriter(Core& core, StreamLog& log, WriterLock lock)
      : core_(core), log_(log), lock_(std::move(lock)) {}

  Core& core_;
  StreamLog& log_;
  std::vector<std::shared_ptr<PartitionWriter>> partitions_;
  std::shared_ptr<Caretaker> caretaker_;
  std::atomic<Codec> codec_ = Codec::kNone;
  std::atomic<bool> tracks_keys_ = false;

  std::mutex names_mutex_;
  std::map<std::string, std::shared_ptr<ProducerCore>> named_producers_;

  std::atomic<bool> closing_ = false;
  std::mutex close_mutex_;
  std::optional<WriterLock> lock_;
  Result<> close_result_;
};

}  // namespace sluice::engine
