#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/cluster/protocol/partition.h"

namespace sluice::cluster {

// One of the cluster's streams on this node.
struct HostedStream {
  StreamIdentity identity;
  std::uint32_t replicas = 0;
  StreamConfig config;
  std::optional<Stream> stream;  // Once it is open.
  std::deque<Partition> partitions;

  bool is_up_to_date = false;  // It is open, and has that config.
  bool is_updating = false;
  Uptime next_update{};
  std::string last_failure;
  Life life;
};

// Makes the node's directory match the streams that etcd has.
class StreamSet {
 public:
  using Streams = std::map<std::string, std::unique_ptr<HostedStream>>;

  explicit StreamSet(NodeContext& node) : node_(node) {}

  void take_listing(const Listing& listing);
  void take_changes(std::span<const Entry> changes);
  // Tries again what has failed.
  void tick();
  [[nodiscard]] Result<> close_all();

  const Streams& all() const { return streams_; }
  Partition* find(std::uint64_t stream_id, std::uint32_t partition) const;

 private:
  struct Deletion {
    std::string name;
    bool is_under_way = false;
    Uptime next_try{};
  };

  void take_stream(const std::string& name, const Entry& entry);
  void take_register(const Entry& entry);
  void take_deletion(const Entry& entry);
  void drop(const std::string& name);
  void update(HostedStream& hosted);
  static Result<> attach(HostedStream& hosted, const Stream& stream);
  void carry_out(std::uint64_t stream_id, Deletion& deletion);
  // Whatever is done to one directory takes turns.
  Lane& lane_of(const std::string& name);

  NodeContext& node_;
  Revision listed_revision_ = 0;
  Streams streams_;
  std::map<std::uint64_t, HostedStream*> by_id_;
  std::map<std::uint64_t, Deletion> deletions_;
  std::map<std::string, Lane> lanes_;
  Life life_;
};

}  // namespace sluice::cluster
