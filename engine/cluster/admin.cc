#include <algorithm>
#include <chrono>
#include <iterator>
#include <thread>
#include <utility>

#include "engine/cluster/admin_state.h"
#include "engine/cluster/failure.h"
#include "engine/cluster/loads.h"
#include "engine/cluster/muster.h"
#include "engine/cluster/offset_table.h"
#include "engine/cluster/replica_plans.h"
#include "engine/cluster/stream_plans.h"
#include "io/support/try.h"

namespace sluice {

using cluster::Catalog;
using cluster::KnownStream;
using cluster::NodeNames;
using cluster::Plan;

namespace cluster {
namespace {

template <typename T>
NodeNames names_in(const ByName<T>& map) {
  NodeNames names;
  for (const auto& [name, value] : map) names.push_back(name);
  return names;
}

Result<> mark_drained(Etcd& etcd, std::string_view node, bool is_drained) {
  return carry_out(etcd,
                   [&](const Catalog& catalog) { return plan_drained(catalog, node, is_drained); });
}

// The stream of offsets is on every node of a small cluster, so a drain cannot move it.
Result<> take_offsets_from(Etcd& etcd, const std::string& node) {
  constexpr int kMaxLooks = 100;
  constexpr std::chrono::milliseconds kPause{50};
  SLUICE_TRY(mark_drained(etcd, node, true));
  SLUICE_TRY(
      carry_out(etcd, [&](const Catalog& catalog) { return plan_offsets_without(catalog, node); }));
  for (int looks = 0; looks < kMaxLooks; ++looks) {
    const Catalog catalog = SLUICE_TRY(read_catalog(etcd));
    if (stream_held_by(catalog, node) != kOffsetsStream) break;
    std::this_thread::sleep_for(kPause);
  }
  return {};
}

// If it were left to the first store, the lost nodes would be members, and it might have no
// majority.
Result<Plan> plan_offsets_on(const Catalog& catalog, const NodeNames& survivors) {
  const auto count = static_cast<std::uint32_t>(survivors.size());
  return plan_create(catalog, survivors,
                     {std::string(kOffsetsStream), random_id(), OffsetTable::stream_config(),
                      Placement{.replicas = std::min(count, kMaxOffsetsReplicas)}});
}

bool has_been_recovered(const Catalog& catalog, const ClusterStatus::Partition& before) {
  const auto found = catalog.streams.find(before.stream);
  return found != catalog.streams.end() &&
         catalog.register_of(found->second, before.number).value.recovered_epoch > before.epoch;
}

}  // namespace
}  // namespace cluster

Result<cluster::RollAnswers> ClusterAdmin::State::call_roll() const {
  const Catalog catalog = Catalog::of(SLUICE_TRY(etcd->list(cluster::kNodesPrefix)));
  return cluster::call_roll(*etcd, cluster::names_in(catalog.nodes));
}

Result<NodeNames> ClusterAdmin::State::up_nodes() const {
  if (NodeNames up = views ? views->up_nodes() : NodeNames{}; !up.empty()) return up;
  return cluster::names_in(SLUICE_TRY(call_roll()));
}

ClusterAdmin::ClusterAdmin(std::shared_ptr<State> state) : state_(std::move(state)) {}

Result<ClusterAdmin> ClusterAdmin::connect(const EtcdOptions& options) {
  std::shared_ptr<cluster::Etcd> etcd = SLUICE_TRY(cluster::Etcd::make(options));
  return ClusterAdmin(std::make_shared<State>(State{.etcd = std::move(etcd)}));
}

Result<> ClusterAdmin::create(std::string_view name, const StreamConfig& config,
                              const Placement& placement) const {
  SLUICE_TRY(cluster::check_host_stream_name(name));
  if (placement.replicas) SLUICE_TRY(cluster::check_replica_count(*placement.replicas));
  SLUICE_TRY(encode_config(config));
  const cluster::NewStream wanted{std::string(name), cluster::random_id(), config, placement};
  return cluster::carry_out(*state_->etcd, [&](const Catalog& catalog) {
    // A roll call for each new stream would fill etcd's history.
    const NodeNames up =
        state_->views ? state_->views->up_nodes() : cluster::names_in(catalog.nodes);
    return cluster::plan_create(catalog, up, wanted);
  });
}

Result<> ClusterAdmin::remove(std::string_view name) const {
  SLUICE_TRY(cluster::check_host_stream_name(name));
  std::optional<std::uint64_t> id;
  return cluster::carry_out(*state_->etcd, [&](const Catalog& catalog) -> Result<Plan> {
    const Result<const KnownStream*> found = cluster::find_stream(catalog, name);
    if (id && (!found || (*found)->record.id != *id)) return Plan{};
    const KnownStream& stream = *SLUICE_TRY(found);
    id = stream.record.id;
    return cluster::plan_remove(catalog, name, stream);
  });
}

Result<StreamConfig> ClusterAdmin::config(std::string_view name) const {
  SLUICE_TRY(cluster::check_host_stream_name(name));
  const Catalog catalog = SLUICE_TRY(cluster::read_catalog(*state_->etcd));
  return SLUICE_TRY(cluster::find_stream(catalog, name))->config;
}

Result<> ClusterAdmin::alter(std::string_view name, const StreamConfig& config,
                             const std::optional<StreamConfig>& expected) const {
  SLUICE_TRY(cluster::check_host_stream_name(name));
  const std::string encoded = SLUICE_TRY(encode_config(config));
  const StreamConfig wanted = SLUICE_TRY(decode_config(encoded));
  return cluster::carry_out(*state_->etcd, [&](const Catalog& catalog) -> Result<Plan> {
    const KnownStream& stream = *SLUICE_TRY(cluster::find_stream(catalog, name));
    return cluster::plan_alter(name, stream, wanted, expected);
  });
}

Result<> ClusterAdmin::set_replicas(std::string_view name, std::uint32_t replicas) const {
  SLUICE_TRY(cluster::check_host_stream_name(name));
  SLUICE_TRY(cluster::check_replica_count(replicas));
  const auto plan_count = [&](const Catalog& catalog) -> Result<Plan> {
    const KnownStream& stream = *SLUICE_TRY(cluster::find_stream(catalog, name));
    const std::size_t nodes = cluster::Loads(catalog, {}).open_nodes().size();
    if (replicas > nodes && replicas > stream.record.replicas) {
      return cluster::failure(ErrorCode::kInvalidArgument,
                              std::to_string(replicas) +
                                  " replicas need as many nodes that are not "
                                  "drained, and there are " +
                                  std::to_string(nodes) + "; add one first");
    }
    return cluster::plan_replica_count(name, stream, replicas);
  };
  SLUICE_TRY(cluster::carry_out(*state_->etcd, plan_count));
  const NodeNames up = SLUICE_TRY(state_->up_nodes());
  return cluster::carry_out(*state_->etcd, [&](const Catalog& catalog) {
    return cluster::plan_resize(catalog, up, std::string(name));
  });
}

Result<> ClusterAdmin::move(std::string_view name, std::uint32_t partition, std::string_view to,
                            std::optional<std::string_view> from) const {
  return cluster::carry_out(*state_->etcd, [&](const Catalog& catalog) {
    return cluster::plan_move(catalog, std::string(name), partition, std::string(to), from);
  });
}

Result<> ClusterAdmin::drain(std::string_view node) const {
  SLUICE_TRY(cluster::mark_drained(*state_->etcd, node, true));
  const NodeNames up = SLUICE_TRY(state_->up_nodes());
  return cluster::carry_out(*state_->etcd, [&](const Catalog& catalog) {
    return cluster::plan_evacuation(catalog, up, std::string(node));
  });
}

Result<> ClusterAdmin::undrain(std::string_view node) const {
  return cluster::mark_drained(*state_->etcd, node, false);
}

Result<> ClusterAdmin::forget(std::string_view node) const {
  cluster::Etcd& etcd = *state_->etcd;
  const std::string name(node);
  const Catalog before = SLUICE_TRY(cluster::read_catalog(etcd));
  SLUICE_TRY(cluster::find_node(before, name));
  if (SLUICE_TRY(cluster::call_roll(etcd, {name})).contains(name)) {
    return cluster::failure(ErrorCode::kInUse, "the node " + cluster::in_quotes(name) +
                                                   " is running; drain it and stop it first");
  }
  const std::optional<std::string> held = cluster::stream_held_by(before, name);
  if (!held || held == cluster::kOffsetsStream) SLUICE_TRY(cluster::take_offsets_from(etcd, name));
  return cluster::carry_out(
      etcd, [&](const Catalog& catalog) { return cluster::plan_forget(catalog, name); });
}

Result<std::vector<ClusterStatus::Partition>> ClusterAdmin::recover(std::string_view name,
                                                                    bool dry_run) const {
  NodeNames streams{std::string(name)};
  if (name != cluster::kOffsetsStream) streams.emplace_back(cluster::kOffsetsStream);
  std::vector<ClusterStatus::Partition> recovered;
  const auto plan_all = [&](const Catalog& before) -> Result<Plan> {
    SLUICE_TRY(cluster::find_stream(before, name));
    const cluster::RollAnswers answers = SLUICE_TRY(state_->call_roll());
    // The registers may have moved on during the wait.
    const Catalog catalog = SLUICE_TRY(cluster::read_catalog(*state_->etcd));
    const cluster::Muster muster(catalog, answers);
    std::erase_if(recovered,
                  [&](const auto& tried) { return !cluster::has_been_recovered(catalog, tried); });
    Plan plan;
    for (const std::string& stream : streams) {
      if (!catalog.streams.contains(stream)) continue;
      std::ranges::move(SLUICE_TRY(muster.plan_recovery(stream, plan)),
                        std::back_inserter(recovered));
    }
    if (!plan.empty() && !catalog.streams.contains(cluster::kOffsetsStream)) {
      const Plan offsets =
          SLUICE_TRY(cluster::plan_offsets_on(catalog, cluster::names_in(answers)));
      plan.insert(plan.begin(), offsets.begin(), offsets.end());
    }
    if (dry_run) plan.clear();
    return plan;
  };
  SLUICE_TRY(cluster::carry_out(*state_->etcd, plan_all));
  // One that is beyond help does not hold up the others.
  const auto is_lost = [](const ClusterStatus::Partition& each) { return each.copies.empty(); };
  if (!recovered.empty() && std::ranges::all_of(recovered, is_lost)) {
    const ClusterStatus::Partition& first = recovered.front();
    return cluster::failure(ErrorCode::kUnavailable, "no replica of partition " +
                                                         std::to_string(first.number) + " of " +
                                                         cluster::in_quotes(first.stream) +
                                                         " answered; start a node that has one");
  }
  return recovered;
}

Result<ClusterStatus> ClusterAdmin::status() const {
  const cluster::RollAnswers answers = SLUICE_TRY(state_->call_roll());
  const Catalog catalog = SLUICE_TRY(cluster::read_catalog(*state_->etcd));
  return cluster::Muster(catalog, answers).status();
}

}  // namespace sluice
