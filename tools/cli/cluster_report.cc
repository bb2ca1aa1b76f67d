#include "cli/cluster_report.h"

#include <algorithm>

#include "common/table.h"
#include "common/text.h"
#include "server/broker/naming.h"

namespace sluice::cli {
namespace {

using Partition = ClusterReport::Partition;

const ClusterStatus::Copy* copy_on(const Partition& partition, const std::string& node) {
  const auto found = std::ranges::find(partition.copies, node, &ClusterStatus::Copy::node);
  return found == partition.copies.end() ? nullptr : &*found;
}

bool is_under_replicated(const Partition& partition) {
  return std::ranges::count_if(partition.members, [&](const std::string& node) {
           const ClusterStatus::Copy* copy = copy_on(partition, node);
           return copy != nullptr && copy->is_whole && copy->is_in_touch;
         }) < partition.replicas;
}

std::uint64_t committed_offset(const Partition& partition) {
  std::uint64_t highest = 0;
  for (const auto& copy : partition.copies) highest = std::max(highest, copy.committed_offset);
  return highest;
}

std::string describe_member(const Partition& partition, const std::string& node) {
  const ClusterStatus::Copy* copy = copy_on(partition, node);
  if (copy == nullptr) return node + " (no answer)";
  const std::uint64_t committed = committed_offset(partition);
  if (copy->end.offset < committed) {
    return fmt::format("{} ({} behind)", node, committed - copy->end.offset);
  }
  if (!copy->is_in_touch) return node + " (out of touch)";
  return copy->is_whole ? node : node + " (catching up)";
}

std::string describe_state(const Partition& partition) {
  std::vector<std::string> states;
  if (partition.leader.empty()) states.emplace_back("no leader");
  if (is_under_replicated(partition)) states.emplace_back("under-replicated");
  if (!partition.next_members.empty()) {
    states.push_back("moving to " + join(partition.next_members, ","));
  }
  return states.empty() ? "ok" : join(states, ", ");
}

template <typename Item, typename Show>
std::string json_list(const std::vector<Item>& items, Show show) {
  std::vector<std::string> shown;
  shown.reserve(items.size());
  for (const Item& item : items) shown.push_back(show(item));
  return '[' + join(shown, ",") + ']';
}

std::string node_as_json(const ClusterNode& node) {
  return fmt::format(R"({{"name":{},"peer_address":{},"up":{},"drained":{}}})",
                     json_string(node.name), json_string(node.peer_address), node.is_up,
                     node.is_drained);
}

std::string copy_as_json(const ClusterStatus::Copy& copy) {
  return fmt::format(
      R"({{"node":{},"end_offset":{},"committed_offset":{},"whole":{},"in_touch":{}}})",
      json_string(copy.node), copy.end.offset, copy.committed_offset, copy.is_whole,
      copy.is_in_touch);
}

}  // namespace

Outcome<> ClusterReport::update() {
  status_ = SLUICE_TRY(admin_.status());
  partition_names_.clear();
  for (const auto& [stream, config] : status_.configs) {
    partition_names_[stream] =
        server::naming_of(server::name_of_directory(stream), config).partitions;
  }
  return {};
}

std::string ClusterReport::name_of(const Partition& partition) const {
  const auto names = partition_names_.find(partition.stream);
  const bool is_named = names != partition_names_.end() && partition.number < names->second.size();
  return is_named ? names->second[partition.number] : partition.stream;
}

// A client's stream comes before one of the cluster's own that is shown with the same name.
const Partition* ClusterReport::find_partition(const std::string& name) const {
  const Partition* found = nullptr;
  for (const Partition& partition : status_.partitions) {
    if (name_of(partition) != name) continue;
    if (found == nullptr || server::is_kept_by_cluster(found->stream)) found = &partition;
  }
  return found;
}

Outcome<std::string> ClusterReport::find_stream(const std::string& name) const {
  if (partition_names_.contains(server::directory_for(name))) return server::directory_for(name);
  for (const auto& [directory, names] : partition_names_) {
    if (server::name_of_directory(directory) == name) return directory;
  }
  if (const Partition* partition = find_partition(name)) {
    return wrong_call("{} is a partition; name its stream, {}", excerpt(name),
                      excerpt(server::name_of_directory(partition->stream)));
  }
  return fail("the cluster has no stream {}; sluice cluster status lists them", excerpt(name));
}

std::string ClusterReport::as_text() const {
  std::vector<std::vector<std::string>> nodes{{"node", "peer address", "state", "leads", "holds"}};
  for (const ClusterNode& node : status_.nodes) {
    const auto holds = [&](const Partition& each) {
      return std::ranges::count(each.members, node.name) > 0;
    };
    nodes.push_back(
        {node.name, node.peer_address,
         std::string(node.is_up ? "up" : "down") + (node.is_drained ? ", drained" : ""),
         std::to_string(std::ranges::count(status_.partitions, node.name, &Partition::leader)),
         std::to_string(std::ranges::count_if(status_.partitions, holds))});
  }
  if (status_.partitions.empty()) return format_table(std::move(nodes));
  std::vector<std::vector<std::string>> partitions{
      {"partition", "leader", "epoch", "next offset", "replicas", "state"}};
  for (const Partition& partition : status_.partitions) {
    std::vector<std::string> members;
    members.reserve(partition.members.size());
    for (const auto& node : partition.members) members.push_back(describe_member(partition, node));
    partitions.push_back({name_of(partition), partition.leader.empty() ? "-" : partition.leader,
                          std::to_string(partition.epoch),
                          std::to_string(committed_offset(partition)), join(members, ", "),
                          describe_state(partition)});
  }
  return format_table(std::move(nodes)) + '\n' + format_table(std::move(partitions));
}

std::string ClusterReport::as_json() const {
  const auto partition_as_json = [this](const Partition& partition) {
    return fmt::format(
        R"({{"stream":{},"partition":{},"name":{},"epoch":{},"leader":{},"replicas":{},)"
        R"("members":{},"next_members":{},"under_replicated":{},"copies":{}}})",
        json_string(server::name_of_directory(partition.stream)), partition.number,
        json_string(name_of(partition)), partition.epoch,
        partition.leader.empty() ? "null" : json_string(partition.leader), partition.replicas,
        json_list(partition.members, json_string), json_list(partition.next_members, json_string),
        is_under_replicated(partition), json_list(partition.copies, copy_as_json));
  };
  return fmt::format("{{\"nodes\":{},\"partitions\":{}}}\n", json_list(status_.nodes, node_as_json),
                     json_list(status_.partitions, partition_as_json));
}

}  // namespace sluice::cli
