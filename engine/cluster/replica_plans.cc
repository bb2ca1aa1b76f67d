#include "engine/cluster/replica_plans.h"

#include <algorithm>
#include <utility>

#include "engine/cluster/failure.h"
#include "engine/cluster/loads.h"
#include "engine/cluster/roll_call.h"
#include "engine/cluster/stream_plans.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

Register with_members(Register held, NodeNames members) {
  if (!has_node(members, held.wanted_leader)) held.wanted_leader.clear();
  if (std::ranges::is_permutation(members, held.members)) members.clear();
  held.next_members = std::move(members);
  return held;
}

// To a node that has the records already, if one stays.
void move_lead_from(const std::string& node, Register& held, Loads& loads) {
  const bool leads = held.leader == node && held.wanted_leader.empty();
  if (!leads && held.wanted_leader != node) return;
  NodeNames heirs = intended_members(held);
  std::erase(heirs, node);
  const auto is_new = [&](const std::string& heir) { return !has_node(held.members, heir); };
  if (!std::ranges::all_of(heirs, is_new)) std::erase_if(heirs, is_new);
  if (!heirs.empty()) held.wanted_leader = loads.choose_leader(heirs);
}

// The count that it should have follows, in the same transaction.
Plan plan_offsets_members(const Catalog& catalog, const KnownStream& stream, NodeNames members) {
  const Register held = catalog.register_of(stream, 0).value;
  const Plan count = plan_replica_count(kOffsetsStream, stream, members.size());
  Plan plan;
  add_register_change(plan, catalog, std::string(kOffsetsStream), 0,
                      with_members(held, std::move(members)));
  if (!plan.empty() && !count.empty()) plan.back().puts.push_back(count.front().puts.front());
  return plan;
}

}  // namespace

void add_register_change(Plan& plan, const Catalog& catalog, const std::string& name,
                         std::uint32_t partition, const Register& changed) {
  constexpr std::size_t kFullParts = 120;  // A little under etcd's limit.
  const KnownStream& stream = catalog.streams.at(name);
  const Revised<Register> present = catalog.register_of(stream, partition);
  std::string value = encode_record(changed);
  if (value == encode_record(present.value)) return;

  if (plan.empty() ||
      std::max(plan.back().conditions.size(), plan.back().puts.size()) >= kFullParts) {
    plan.push_back({.conditions = {{std::string(kRosterKey), catalog.roster_revision}}});
  }
  Transaction& last = plan.back();
  if (std::ranges::count(last.conditions, stream_key(name), &Transaction::Condition::key) == 0) {
    last.conditions.push_back({stream_key(name), stream.revision});
  }
  const std::string key = register_key(stream.record.id, partition);
  last.conditions.push_back({key, present.revision});
  last.puts.push_back({key, std::move(value)});
}

Result<Plan> plan_resize(const Catalog& catalog, const NodeNames& up, const std::string& name) {
  const KnownStream& stream = *SLUICE_TRY(find_stream(catalog, name));
  Loads loads(catalog, up);
  Plan plan;
  for (std::uint32_t partition = 0; partition < stream.config.partitions; ++partition) {
    const Register held = catalog.register_of(stream, partition).value;
    NodeNames members = intended_members(held);
    while (members.size() > std::max(stream.record.replicas, 1U)) {
      std::erase(members, loads.choose_leaver(members, intended_leader(held)));
    }
    while (members.size() < stream.record.replicas) {
      std::optional<std::string> newcomer = loads.choose_newcomer(members);
      if (!newcomer) break;
      members.push_back(*std::move(newcomer));
    }
    add_register_change(plan, catalog, name, partition, with_members(held, std::move(members)));
  }
  return plan;
}

Result<Plan> plan_move(const Catalog& catalog, const std::string& name, std::uint32_t partition,
                       const std::string& to, std::optional<std::string_view> from) {
  const KnownStream& stream = *SLUICE_TRY(find_stream(catalog, name));
  if (partition >= stream.config.partitions) {
    return failure(ErrorCode::kInvalidArgument, in_quotes(name) + " has no partition " +
                                                    std::to_string(partition) + "; its last is " +
                                                    std::to_string(stream.config.partitions - 1));
  }
  SLUICE_TRY(check_node_is_open(catalog, to));
  if (from) SLUICE_TRY(find_node(catalog, *from));

  const Register held = catalog.register_of(stream, partition).value;
  NodeNames members = intended_members(held);
  const std::string leader = intended_leader(held);
  const std::string leaver(from.value_or(leader));
  if (from && has_node(members, leaver) == has_node(members, to)) {
    return failure(ErrorCode::kInvalidArgument,
                   has_node(members, to)
                       ? in_quotes(to) + " has a replica of that partition; choose another node"
                       : in_quotes(leaver) + " has no replica of that partition; see the status");
  }
  const bool takes_lead = !from || leaver == leader;
  if (!has_node(members, to)) std::ranges::replace(members, leaver, to);
  Register changed = with_members(held, std::move(members));
  if (takes_lead) changed.wanted_leader = to == held.leader ? "" : to;

  Plan plan;
  add_register_change(plan, catalog, name, partition, changed);
  return plan;
}

Result<Plan> plan_drained(const Catalog& catalog, std::string_view node, bool is_drained) {
  auto [record, revision] = *SLUICE_TRY(find_node(catalog, node));
  if (std::exchange(record.is_drained, is_drained) == is_drained) return Plan{};
  return Plan{{.conditions = {{node_key(node), revision}},
               .puts = {{node_key(node), encode_record(record)},
                        {std::string(kRosterKey), std::string(node)}}}};
}

Plan plan_evacuation(const Catalog& catalog, const NodeNames& up, const std::string& node) {
  Loads loads(catalog, up);
  Plan plan;
  for (const auto& [name, stream] : catalog.streams) {
    for (std::uint32_t partition = 0; partition < stream.config.partitions; ++partition) {
      Register held = catalog.register_of(stream, partition).value;
      NodeNames members = intended_members(held);
      if (!has_node(members, node)) continue;
      if (const std::optional<std::string> newcomer = loads.choose_newcomer(members)) {
        std::ranges::replace(members, node, *newcomer);
        held = with_members(std::move(held), std::move(members));
      }
      move_lead_from(node, held, loads);
      add_register_change(plan, catalog, name, partition, held);
    }
  }
  return plan;
}

Plan plan_offsets_growth(const Catalog& catalog, const NodeNames& up) {
  const auto found = catalog.streams.find(kOffsetsStream);
  if (found == catalog.streams.end()) return {};
  const Register held = catalog.register_of(found->second, 0).value;
  NodeNames members = intended_members(held);
  for (const auto& [name, node] : catalog.nodes) {
    const bool is_free = !node.value.is_drained && has_node(up, name) && !has_node(members, name);
    if (is_free && members.size() < kMaxOffsetsReplicas) members.push_back(name);
  }
  if (members == intended_members(held)) return {};
  return plan_offsets_members(catalog, found->second, std::move(members));
}

Plan plan_offsets_without(const Catalog& catalog, const std::string& node) {
  const auto found = catalog.streams.find(kOffsetsStream);
  if (found == catalog.streams.end()) return {};
  NodeNames members = intended_members(catalog.register_of(found->second, 0).value);
  if (std::erase(members, node) == 0 || members.empty()) return {};
  return plan_offsets_members(catalog, found->second, std::move(members));
}

std::optional<std::string> stream_held_by(const Catalog& catalog, std::string_view node) {
  std::optional<std::string> found;
  for (const auto& [name, stream] : catalog.streams) {
    for (std::uint32_t partition = 0; partition < stream.config.partitions; ++partition) {
      if (!catalog.register_of(stream, partition).value.is_held_by(node)) continue;
      if (name != kOffsetsStream) return name;
      found = name;
    }
  }
  return found;
}

Result<Plan> plan_forget(const Catalog& catalog, const std::string& node) {
  const auto found = catalog.nodes.find(node);
  if (found == catalog.nodes.end()) return Plan{};
  if (const std::optional<std::string> stream = stream_held_by(catalog, node)) {
    return failure(ErrorCode::kInUse,
                   "the node " + in_quotes(node) + " still has a replica of " + in_quotes(*stream) +
                       "; drain it or lower that stream's replicas, and wait for the move");
  }
  return Plan{{.conditions = {{node_key(node), found->second.revision}},
               .puts = {{std::string(kRosterKey), node}},
               .deleted_keys = {node_key(node), roll_answer_key(node)},
               .deleted_prefixes = {deletions_prefix(node)}}};
}

}  // namespace sluice::cluster
