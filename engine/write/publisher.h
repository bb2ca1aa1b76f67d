#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "engine/partition/partition_log.h"
#include "io/runtime.h"

namespace sluice::engine {

// Keeps a stream's state file durable once the stream goes quiet. Used on the publisher's thread.
class IdleSync : public std::enable_shared_from_this<IdleSync> {
 public:
  explicit IdleSync(std::shared_ptr<StreamContext> stream) : stream_(std::move(stream)) {}
  void note_write();

 private:
  void check_later();

  const std::shared_ptr<StreamContext> stream_;
  bool written_lately_ = false;
  bool timer_running_ = false;
};

// Follows up on one partition's confirms, off its worker: tells other processes, at most once a
// millisecond, and has full index pages written.
class Publisher : public std::enable_shared_from_this<Publisher> {
 public:
  Publisher(std::shared_ptr<PartitionLog> log, io::Worker& housekeeper,
            std::shared_ptr<IdleSync> idle_sync)
      : log_(std::move(log)), housekeeper_(housekeeper), idle_sync_(std::move(idle_sync)) {}

  // From the worker, after the partition has moved on. Takes no lock.
  void poke();

 private:
  void tick();

  const std::shared_ptr<PartitionLog> log_;
  io::Worker& housekeeper_;
  const std::shared_ptr<IdleSync> idle_sync_;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> ticking_ = false;
  std::atomic<bool> storing_index_ = false;
};

}  // namespace sluice::engine
