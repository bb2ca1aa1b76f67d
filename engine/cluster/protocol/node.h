#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/cluster/protocol/surroundings.h"
#include "engine/cluster/records/records.h"
#include "sluice/cluster.h"

namespace sluice::cluster {

// What a node says of one of its replicas.
struct ReplicaReport {
  static auto fields(auto& self) {
    return std::tie(self.stream_id, self.partition, self.end, self.committed_offset, self.is_whole,
                    self.is_in_touch, self.leads);
  }

  std::uint64_t stream_id = 0;
  std::uint32_t partition = 0;
  LogPoint end;
  std::uint64_t committed_offset = 0;
  bool is_whole = false;
  bool is_in_touch = false;
  bool leads = false;
};

// One node's part in the protocol: a state machine that does no I/O of its own.
// Threads: one, which also runs what is posted to its Surroundings.
class Node {
 public:
  static constexpr std::chrono::milliseconds kTickInterval{50};
  // A packet whose head begins with this byte or a higher one is not the protocol's.
  static constexpr std::uint8_t kFirstForeignKind = 128;

  struct Setup {
    Engine engine;
    std::filesystem::path directory;
    std::string name;
    // Not 0, and new whenever the directory may not be as this node last left it.
    std::uint64_t incarnation = 0;
  };

  Node(Surroundings& surroundings, Setup setup);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  // Its blocking work must have ended, and what was posted must not run afterwards.
  ~Node();

  // All of etcd's keys, from a linearizable read that began after this process did. It comes before
  // any other call, and again whenever changes may have been missed. Unknown keys are passed over.
  void take_listing(const Listing& listing);
  // In order.
  void take_changes(std::span<const Entry> changes);
  void set_peers(const NodeNames& names);

  // False if the packet is malformed.
  [[nodiscard]] bool receive(const std::string& peer, const Packet& packet);
  // Part of a packet has come, so the peer is not silent.
  void note_traffic(const std::string& peer);
  void note_connected(const std::string& peer);
  void note_disconnected(const std::string& peer);
  void tick();

  // Hands over what it leads, and stands in no more elections.
  void begin_leaving();
  bool leads_any() const;
  // The last call but the destructor, once blocking work has ended. It blocks.
  [[nodiscard]] Result<> close_streams();

  bool is_up(const std::string& peer) const;
  std::optional<ClusterStream> describe(const std::string& name) const;
  std::vector<ReplicaReport> report() const;
  ClusterCounters counters() const;  // Without `reaches_etcd`.

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice::cluster
