#include "server/broker/groups.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace sluice::server {
namespace {

constexpr std::chrono::seconds kReminderInterval{1};

}  // namespace

bool Groups::admits(const ServedPartition& partition, const std::string& name,
                    bool shares_a_super_stream) const {
  if (partition.stream->replicated) {
    const auto seats = seats_.find(partition.key());
    return seats == seats_.end() || seats->second.admits(name, shares_a_super_stream);
  }
  const auto group = partition.stream->groups.find({partition.number, name});
  return group == partition.stream->groups.end() ||
         group->second.shares_a_super_stream() == shares_a_super_stream;
}

Groups::MemberId Groups::join(const ServedPartition& partition, const std::string& name,
                              bool shares_a_super_stream, ConsumerGroup::Announce announce) {
  if (!partition.stream->replicated) {
    const auto turn = shares_a_super_stream ? std::optional(partition.number) : std::nullopt;
    return partition.stream->groups.try_emplace({partition.number, name}, turn)
        .first->second.join(std::move(announce));
  }
  // By the time, so that every leader puts the members in the same order.
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  last_id_ = std::max(last_id_ + 1, static_cast<MemberId>(now.count()));
  GroupSeats& seats = seats_of(partition.key());
  const ClusterPartition& replicas = partition.replicas();
  if (!replicas.leader.empty()) seats.follow(replicas.leader, replicas.epoch);
  seats.join(last_id_, name, shares_a_super_stream, std::move(announce));
  remind_later();
  return last_id_;
}

void Groups::leave(const ServedPartition& partition, const std::string& name, MemberId id) {
  if (partition.stream->replicated) {
    seats_.at(partition.key()).leave(id);
    return;
  }
  const auto group = partition.stream->groups.find({partition.number, name});
  group->second.leave(id);
  if (group->second.empty()) partition.stream->groups.erase(group);
}

void Groups::step_down(const ServedPartition& partition, const std::string& name, MemberId id) {
  if (partition.stream->replicated) {
    seats_.at(partition.key()).step_down(id);
  } else {
    partition.stream->groups.at({partition.number, name}).step_down(id);
  }
}

GroupSeats& Groups::seats_of(const PartitionKey& key) {
  return seats_
      .try_emplace(key,
                   // The next member must find the offset that the last one stored as it stopped.
                   [this, send = sender_for(key)](const std::string& node, std::uint32_t epoch,
                                                  PeerMessage::Body body) {
                     offsets_.replicated().when_settled(
                         [send, node, epoch, body = std::move(body)]() mutable {
                           send(node, epoch, std::move(body));
                         });
                   })
      .first->second;
}

SendGroupMessage Groups::sender_for(const PartitionKey& key) {
  return [this, key](const std::string& node, std::uint32_t epoch, PeerMessage::Body body) {
    peers_.send(node, {key, epoch, std::move(body)});
  };
}

void Groups::take(const std::string& node, PeerMessage message) {
  const std::optional<ServedPartition> partition = catalog_.partition(message.partition);
  if (auto* report = std::get_if<GroupReport>(&message.body)) {
    if (partition && partition->use().is_led && partition->replicas().epoch == message.epoch) {
      arbitrate(*partition, node, std::move(*report));
    }
  } else if (const auto* choice = std::get_if<GroupChoice>(&message.body)) {
    if (partition) seats_of(message.partition).take(message.epoch, *choice);
  } else if (partition || seats_.contains(message.partition)) {
    GroupSeats& seats = seats_of(message.partition);
    seats.follow(node, message.epoch);
    seats.report();
  } else {
    peers_.send(node, {message.partition, message.epoch, GroupReport{}});
  }
}

void Groups::arbitrate(const ServedPartition& partition, const std::string& node,
                       GroupReport report) {
  const PartitionKey key = partition.key();
  const std::uint32_t epoch = partition.replicas().epoch;
  auto arbiter = arbiters_.find(key);
  if (arbiter == arbiters_.end() || arbiter->second.epoch() != epoch) {
    arbiter =
        arbiters_.insert_or_assign(key, GroupArbiter(key.number, epoch, sender_for(key))).first;
  }
  arbiter->second.take(node, std::move(report), attendance_at(partition));
  remind_later();
}

GroupArbiter::Attendance Groups::attendance_at(const ServedPartition& partition) const {
  GroupArbiter::Attendance attendance;
  const Clock::time_point now = Clock::now();
  for (const auto& [name, node] : peers_.nodes()) {
    if (!node.down_since) {
      attendance.up.insert(name);
      continue;
    }
    // One that this node has long been unable to reach may have followed the last leader to its
    // end.
    const Clock::time_point cut_off = std::max(*node.down_since, partition.use().led_since);
    if (now < cut_off + Peers::kAbsenceTime && partition.is_held_by(name)) {
      attendance.missing.insert(name);
    }
  }
  return attendance;
}

void Groups::follow_leaders(const ServedStream& stream) {
  const std::uint64_t stream_id = stream.replicated->id;
  for (auto each = seats_.lower_bound({stream_id, 0});
       each != seats_.end() && each->first.stream_id == stream_id; ++each) {
    auto& [key, seats] = *each;
    const ClusterPartition& replicas = stream.replicated->partitions[key.number];
    if (replicas.leader.empty()) continue;
    if (seats.follow(replicas.leader, replicas.epoch) && !seats.empty()) seats.report();
  }
}

void Groups::review_all() {
  reminder_.reset();
  std::erase_if(seats_, [this](const auto& each) {
    return each.second.empty() && !catalog_.partition(each.first);
  });
  std::erase_if(arbiters_, [this](const auto& each) {
    const std::optional<ServedPartition> partition = catalog_.partition(each.first);
    return !partition || partition->replicas().epoch != each.second.epoch();
  });
  for (const auto& [key, seats] : seats_) {
    if (seats.empty()) continue;
    seats.report();
    remind_later();
  }
  for (auto& [key, arbiter] : arbiters_) {
    if (arbiter.is_idle()) continue;
    const ServedPartition partition = *catalog_.partition(key);
    if (partition.use().is_led) arbiter.review(attendance_at(partition));
    remind_later();
  }
}

void Groups::remind_later() {
  if (reminder_) return;
  reminder_ = loop_.timer(kReminderInterval);
  reminder_->arm([this] { review_all(); });
}

}  // namespace sluice::server
