#include "engine/cluster/loads.h"

#include <algorithm>
#include <tuple>

namespace sluice::cluster {

const NodeNames& intended_members(const Register& held) {
  return held.next_members.empty() ? held.members : held.next_members;
}

std::string intended_leader(const Register& held) {
  const NodeNames& members = intended_members(held);
  if (has_node(members, held.wanted_leader)) return held.wanted_leader;
  if (has_node(members, held.leader)) return held.leader;
  return members.empty() ? "" : members.front();
}

Loads::Loads(const Catalog& catalog, const NodeNames& up) {
  for (const auto& [name, node] : catalog.nodes) {
    loads_[name] = {.is_up = has_node(up, name), .is_drained = node.value.is_drained};
  }
  for (const auto& [name, stream] : catalog.streams) {
    if (name == kOffsetsStream) continue;
    for (std::uint32_t partition = 0; partition < stream.config.partitions; ++partition) {
      const Register held = catalog.register_of(stream, partition).value;
      ++loads_[intended_leader(held)].leads;
      for (const std::string& member : intended_members(held)) ++loads_[member].replicas;
    }
  }
}

Loads::Load Loads::load_of(std::string_view node) const {
  const auto found = loads_.find(node);
  return found == loads_.end() ? Load{} : found->second;
}

NodeNames Loads::open_nodes() const {
  NodeNames nodes;
  for (const auto& [name, load] : loads_) {
    if (!load.is_drained) nodes.push_back(name);
  }
  std::ranges::stable_sort(nodes, {}, [this](const std::string& node) {
    const Load load = load_of(node);
    return std::tuple(!load.is_up, load.replicas, load.leads);
  });
  return nodes;
}

std::string Loads::choose_leader(const NodeNames& among) {
  const std::string& chosen = *std::ranges::min_element(among, {}, [this](const std::string& node) {
    const Load load = load_of(node);
    return std::tuple(!load.is_up, load.is_drained, load.leads);
  });
  ++loads_[chosen].leads;
  return chosen;
}

std::optional<std::string> Loads::choose_newcomer(const NodeNames& members) {
  for (const std::string& node : open_nodes()) {
    if (has_node(members, node)) continue;
    ++loads_[node].replicas;
    return node;
  }
  return std::nullopt;
}

std::string Loads::choose_leaver(const NodeNames& members, std::string_view leader) {
  const std::string& chosen = *std::ranges::max_element(members, {}, [&](const std::string& node) {
    const Load load = load_of(node);
    return std::tuple(!load.is_up, load.is_drained, node != leader, load.replicas);
  });
  --loads_[chosen].replicas;
  return chosen;
}

}  // namespace sluice::cluster
