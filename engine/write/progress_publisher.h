#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "engine/partition/partition_log.h"
#include "io/mailbox.h"
#include "io/runtime.h"

namespace sluice::engine {

// Follows up on a stream's confirms, off its workers. It tells other processes through the state
// file, at most once a millisecond; has full index pages written; and makes the state file durable
// once the stream goes quiet. A while after each confirm, it has the segment sealed for regrouping
// or else the rest of its index written. It runs on the runtime's publisher thread.
class ProgressPublisher : public std::enable_shared_from_this<ProgressPublisher> {
 public:
  struct Partition {
    Partition(std::shared_ptr<PartitionLog> the_log, io::Worker& the_housekeeper)
        : log(std::move(the_log)), housekeeper(the_housekeeper) {}

    const std::shared_ptr<PartitionLog> log;
    io::Worker& housekeeper;
    std::atomic<bool> has_news = false;
    std::atomic<bool> storing_index = false;
    bool is_to_review = false;
  };

  // Asked on a partition's housekeeper. True if it has the last segment sealed.
  using SealIfItPays = std::function<bool(std::uint32_t partition)>;

  ProgressPublisher(std::shared_ptr<StreamContext> stream, io::Duration review_delay,
                    SealIfItPays seal_if_it_pays)
      : stream_(std::move(stream)),
        review_delay_(review_delay),
        seal_if_it_pays_(std::move(seal_if_it_pays)) {}

  // From the partition's worker, after it has moved on. Takes no lock.
  void poke(const std::shared_ptr<Partition>& partition);

 private:
  void start_ticking();
  void tick();
  void publish(const std::shared_ptr<Partition>& partition);
  void sync_once_quiet();
  void review_later(const std::shared_ptr<Partition>& partition);

  const std::shared_ptr<StreamContext> stream_;
  const io::Duration review_delay_;
  const SealIfItPays seal_if_it_pays_;
  io::Mailbox<std::shared_ptr<Partition>> with_news_;
  std::atomic<bool> ticking_ = false;
  bool written_lately_ = false;
  bool sync_is_due_ = false;
};

}  // namespace sluice::engine
