#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "server/broker/catalog.h"
#include "server/broker/group_choice.h"
#include "server/broker/offset_store.h"
#include "server/broker/peers.h"

namespace sluice::server {

// The groups of single active consumers. Those on a plain stream are this node's to decide. Those
// on a replicated one have members on any node, and the partition's leader decides.
class Groups {
 public:
  using MemberId = ConsumerGroup::MemberId;

  Groups(EventLoop& loop, Peers& peers, const Catalog& catalog, OffsetStore& offsets)
      : loop_(loop), peers_(peers), catalog_(catalog), offsets_(offsets) {}

  bool admits(const ServedPartition& partition, const std::string& name,
              bool shares_a_super_stream) const;
  MemberId join(const ServedPartition& partition, const std::string& name,
                bool shares_a_super_stream, ConsumerGroup::Announce announce);
  void leave(const ServedPartition& partition, const std::string& name, MemberId id);
  // The member has been told to stop, and has.
  void step_down(const ServedPartition& partition, const std::string& name, MemberId id);

  // For the cluster's events.
  void take(const std::string& node, PeerMessage message);
  void follow_leaders(const ServedStream& stream);
  void review_all();
  void stop() { reminder_.reset(); }

 private:
  GroupSeats& seats_of(const PartitionKey& key);
  SendGroupMessage sender_for(const PartitionKey& key);
  GroupArbiter::Attendance attendance_at(const ServedPartition& partition) const;
  void arbitrate(const ServedPartition& partition, const std::string& node, GroupReport report);
  void remind_later();

  EventLoop& loop_;
  Peers& peers_;
  const Catalog& catalog_;
  OffsetStore& offsets_;
  // Both last while empty: the seats know which leaders not to obey, and an arbiter that it has
  // heard from every node.
  std::map<PartitionKey, GroupSeats> seats_;
  std::map<PartitionKey, GroupArbiter> arbiters_;
  MemberId last_id_ = 0;
  std::unique_ptr<Trigger> reminder_;  // While any has members.
};

}  // namespace sluice::server
