#include "engine/cluster/muster.h"

#include <algorithm>
#include <functional>

#include "engine/cluster/failure.h"
#include "engine/cluster/replica_plans.h"
#include "engine/cluster/stream_plans.h"
#include "io/support/try.h"
#include "sluice/limits.h"

namespace sluice::cluster {
namespace {

bool can_go_on_unaided(const ClusterStatus::Partition& partition, const Register& held) {
  std::vector<ClusterStatus::Copy> voters = partition.copies;
  std::erase_if(voters, [&](const auto& copy) { return !has_node(held.members, copy.node); });

  const std::size_t majority = held.members.size() / 2 + 1;
  const std::size_t whole = std::ranges::count_if(voters, &ClusterStatus::Copy::is_whole);
  // Voters must meet every majority. A leader needs none, and makes the others whole in time.
  const bool can_elect =
      !partition.leader.empty() || (held.is_recovering ? voters.size() == held.members.size()
                                                       : whole > held.members.size() - majority);
  return voters.size() >= majority && can_elect;
}

}  // namespace

Muster::Muster(const Catalog& catalog, const RollAnswers& answers)
    : catalog_(catalog), answers_(answers) {
  for (const auto& [node, answer] : answers) {
    for (const ReplicaReport& replica : answer.replicas) {
      reports_[{replica.stream_id, replica.partition}].push_back({node, replica});
    }
  }
}

ClusterStatus Muster::status() const {
  ClusterStatus status;
  for (const auto& [name, node] : catalog_.nodes) {
    status.nodes.push_back({name, node.value.peer_address, node.value.labels,
                            answers_.contains(name), node.value.is_drained});
  }
  for (const auto& [name, stream] : catalog_.streams) {
    status.configs[name] = stream.config;
    for (std::uint32_t number = 0; number < stream.config.partitions; ++number) {
      status.partitions.push_back(describe(name, number));
    }
  }
  return status;
}

ClusterStatus::Partition Muster::describe(const std::string& name, std::uint32_t number) const {
  const KnownStream& stream = catalog_.streams.at(name);
  const Register held = catalog_.register_of(stream, number).value;
  ClusterStatus::Partition partition{.stream = name,
                                     .number = number,
                                     .replicas = stream.record.replicas,
                                     .epoch = held.epoch,
                                     .members = held.members,
                                     .next_members = held.next_members};
  const auto found = reports_.find({stream.record.id, number});
  if (found == reports_.end()) return partition;
  for (const auto& [node, replica] : found->second) {
    if (!held.is_held_by(node)) continue;
    if (replica.leads && node == held.leader) partition.leader = node;
    partition.copies.push_back(
        {node, replica.end, replica.committed_offset, replica.is_whole, replica.is_in_touch});
  }
  return partition;
}

Result<std::vector<ClusterStatus::Copy>> Muster::survivors_of(
    const ClusterStatus::Partition& partition, const Register& held) const {
  std::vector<ClusterStatus::Copy> survivors = partition.copies;
  for (const auto& [node, answer] : answers_) {
    if (held.is_held_by(node) &&
        std::ranges::count(survivors, node, &ClusterStatus::Copy::node) == 0) {
      return failure(ErrorCode::kUnavailable, "the node " + in_quotes(node) +
                                                  " is up, but has not opened " +
                                                  in_quotes(partition.stream) +
                                                  "; wait for it, or stop it to go on without");
    }
  }
  if (!held.leader.empty() && !answers_.contains(held.leader) &&
      std::ranges::any_of(survivors, &ClusterStatus::Copy::is_in_touch)) {
    return failure(ErrorCode::kUnavailable, "the node " + in_quotes(held.leader) +
                                                " has not answered, but still leads " +
                                                in_quotes(partition.stream) +
                                                "; let it reach etcd, or stop it to go on without");
  }
  if (survivors.size() > limits::kMaxReplicas) {
    std::ranges::sort(survivors, std::greater(), &ClusterStatus::Copy::end);
    survivors.resize(limits::kMaxReplicas);
  }
  return survivors;
}

Result<std::vector<ClusterStatus::Partition>> Muster::plan_recovery(const std::string& name,
                                                                    Plan& plan) const {
  const KnownStream& stream = *SLUICE_TRY(find_stream(catalog_, name));
  std::vector<ClusterStatus::Partition> stuck;
  for (std::uint32_t number = 0; number < stream.config.partitions; ++number) {
    ClusterStatus::Partition partition = describe(name, number);
    Register held = catalog_.register_of(stream, number).value;
    if (can_go_on_unaided(partition, held)) continue;
    NodeNames survivors;
    // Past this, a survivor may have other records than those that consumers have read.
    std::uint64_t sure_offset = 0;
    for (const ClusterStatus::Copy& copy : SLUICE_TRY(survivors_of(partition, held))) {
      survivors.push_back(copy.node);
      sure_offset = std::max(sure_offset, copy.committed_offset);
    }
    stuck.push_back(std::move(partition));
    if (survivors.empty()) continue;

    held.recover_with(std::move(survivors));
    add_register_change(plan, catalog_, name, number, held);
    const std::string key = recoveries_key(stream.record.id, number);
    Recoveries recoveries =
        catalog_.recoveries.contains(key) ? catalog_.recoveries.at(key) : Recoveries{};
    recoveries.add({held.recovered_epoch, sure_offset});
    plan.back().puts.push_back({key, encode_record(recoveries)});
  }
  return stuck;
}

}  // namespace sluice::cluster
