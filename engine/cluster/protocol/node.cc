#include "engine/cluster/protocol/node.h"

#include <algorithm>
#include <utility>

#include "engine/cluster/protocol/stream_set.h"

namespace sluice::cluster {

struct Node::Parts {
  Parts(Surroundings& surroundings, Setup setup) : context(surroundings, std::move(setup)) {}

  void for_each_partition(const auto& visit) const {
    for (const auto& [name, hosted] : streams.all()) {
      for (Partition& partition : hosted->partitions) visit(partition);
    }
  }

  void review_all() const {
    for_each_partition([](Partition& partition) { partition.review(); });
  }

  void follow_peers() {
    if (context.peers.take_change()) {
      context.surroundings.note_peer_change();
      review_all();
    }
    context.peers.wake_senders();
  }

  NodeContext context;
  StreamSet streams{context};
};

Node::Node(Surroundings& surroundings, Setup setup)
    : parts_(std::make_unique<Parts>(surroundings, std::move(setup))) {}

Node::~Node() = default;

void Node::take_listing(const Listing& listing) { parts_->streams.take_listing(listing); }

void Node::take_changes(std::span<const Entry> changes) { parts_->streams.take_changes(changes); }

void Node::set_peers(const NodeNames& names) {
  parts_->context.peers.set_names(names);
  parts_->follow_peers();
}

bool Node::receive(const std::string& peer, const Packet& packet) {
  const std::optional<Message> message = decode_message(packet.head);
  if (!message) return false;
  Peers& peers = parts_->context.peers;
  if (!peers.knows(peer)) return true;
  peers.note_traffic(peer);
  if (const auto* heartbeat = std::get_if<Heartbeat>(&message->content)) {
    peers.take(peer, *heartbeat);
  } else if (Partition* partition = parts_->streams.find(message->stream_id, message->partition)) {
    partition->take(peer, *message, packet.body);
  }
  parts_->follow_peers();
  return true;
}

void Node::note_traffic(const std::string& peer) { parts_->context.peers.note_traffic(peer); }

void Node::note_connected(const std::string& peer) { parts_->context.peers.note_connected(peer); }

void Node::note_disconnected(const std::string& peer) {
  parts_->context.peers.note_disconnected(peer);
  parts_->follow_peers();
}

void Node::tick() {
  parts_->context.peers.tick();
  parts_->follow_peers();
  parts_->streams.tick();
  const Uptime now = parts_->context.surroundings.now();
  parts_->for_each_partition([now](Partition& partition) { partition.review_if_due(now); });
}

void Node::begin_leaving() {
  parts_->context.is_leaving = true;
  parts_->review_all();
}

bool Node::leads_any() const {
  bool leads = false;
  parts_->for_each_partition([&](const Partition& each) { leads |= each.has_lead_to_hand_over(); });
  return leads;
}

Result<> Node::close_streams() { return parts_->streams.close_all(); }

bool Node::is_up(const std::string& peer) const { return parts_->context.peers.is_up(peer); }

std::optional<ClusterStream> Node::describe(const std::string& name) const {
  const auto found = parts_->streams.all().find(name);
  if (found == parts_->streams.all().end()) return std::nullopt;
  const HostedStream& hosted = *found->second;
  ClusterStream described{.name = name,
                          .id = hosted.identity.id,
                          .config = hosted.config,
                          .replicas = hosted.replicas,
                          .stream = hosted.stream};
  for (const Partition& each : hosted.partitions) described.partitions.push_back(each.describe());
  return described;
}

std::vector<ReplicaReport> Node::report() const {
  std::vector<ReplicaReport> reports;
  parts_->for_each_partition([&](const Partition& partition) {
    if (const std::optional<ReplicaReport> report = partition.report()) reports.push_back(*report);
  });
  return reports;
}

ClusterCounters Node::counters() const { return parts_->context.counters; }

}  // namespace sluice::cluster
