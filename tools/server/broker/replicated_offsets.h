#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "server/broker/peers.h"
#include "server/broker/served_stream.h"

namespace sluice::server {

// The part of the OffsetStore that is for replicated streams, whose offsets the cluster keeps. The
// calls are that class's.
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
  void query(const ServedPartition& partition, const std::string& name,
             std::move_only_function<void(Queried)> then);
  void retry_failed();
  bool is_settled() const { return under_way_.empty(); }
  std::size_t failed_count() const { return failed_.size(); }
  // Once the cluster has stopped, and will call back no more.
  void abandon();

 private:
  using Owner = std::pair<PartitionKey, std::string>;
  struct Unstored {
    std::shared_ptr<const ClusterStream> stream;
    std::uint64_t offset = 0;
  };

  void send(const Owner& owner, const Unstored& unstored);
  void settle(std::uint64_t serial, const Owner& owner, const Unstored& unstored,
              const Result<>& stored);
  void ask(const ServedPartition& partition, const std::string& name,
           std::move_only_function<void(Queried)> then);

  EventLoop& loop_;
  Log& log_;
  const Peers& peers_;
  std::uint64_t last_serial_ = 0;
  std::set<std::uint64_t> under_way_;
  std::map<Owner, std::uint64_t> latest_;  // Of those under way.
  std::map<Owner, Unstored> failed_;
  std::deque<std::pair<std::uint64_t, Task>> waiting_;  // Each for the stores up to a serial.
  // Here, since what they hold must not be destroyed on the cluster's thread.
  std::map<std::uint64_t, std::move_only_function<void(Queried)>> queries_;
};

}  // namespace sluice::server
