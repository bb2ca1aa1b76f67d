#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "server/broker/peers.h"
#include "server/broker/served_stream.h"

namespace sluice::server {

// The part of the OffsetStore that is for replicated streams, whose offsets the cluster keeps. The
// calls are that class's, but a store that fails is dropped. Tried again later, it could replace a
// newer one made through another node, or pass for one made after a recovery.
class ReplicatedOffsets {
 public:
  using Queried = Result<std::optional<std::uint64_t>>;

  ReplicatedOffsets(EventLoop& loop, Log& log, const Peers& peers)
      : loop_(loop), log_(log), peers_(peers) {}

  [[nodiscard]] bool store(const ServedPartition& partition, const std::string& name,
                           std::uint64_t offset);
  // Once the stores so far have succeeded or failed, in the order of the calls. That may be within
  // the call.
  void when_settled(Task then);
  // Comes after the stores so far, and gives only what a majority has flushed.
  void query(const ServedPartition& partition, const std::string& name,
             std::move_only_function<void(Queried)> then);
  bool is_settled() const { return under_way_.empty(); }
  std::uint64_t dropped_count() const { return dropped_count_; }
  // The stores that the stop has cut short.
  std::size_t abandoned_count() const { return abandoned_count_; }
  // Once the cluster has stopped, and will call back no more.
  void abandon();

 private:
  void settle(std::uint64_t serial, const Result<>& stored);

  EventLoop& loop_;
  Log& log_;
  const Peers& peers_;
  std::uint64_t last_serial_ = 0;
  std::set<std::uint64_t> under_way_;
  std::uint64_t dropped_count_ = 0;
  std::size_t abandoned_count_ = 0;
  bool is_failing_ = false;
  std::deque<std::pair<std::uint64_t, Task>> waiting_;  // Each for the stores up to a serial.
  // Here, since what they hold must not be destroyed on the cluster's thread.
  std::map<std::uint64_t, std::move_only_function<void(Queried)>> queries_;
};

}  // namespace sluice::server
