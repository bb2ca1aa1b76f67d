#include "engine/cluster/catalog.h"

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

namespace sluice::cluster {
namespace {

template <typename T, auto Decode = decode_record<T>>
std::optional<Revised<T>> decode_revised(const Entry& entry) {
  std::optional<T> value = Decode(*entry.value);
  if (!value) return std::nullopt;
  return Revised<T>{*std::move(value), entry.revision};
}

std::optional<KnownStream> decode_known_stream(const Entry& entry) {
  std::optional<StreamRecord> record = decode_record<StreamRecord>(*entry.value);
  if (!record) return std::nullopt;
  Result<StreamConfig> config = decode_config(record->config);
  if (!config) return std::nullopt;
  return KnownStream{*std::move(record), *std::move(config), entry.revision};
}

}  // namespace

void Recoveries::add(LogPoint point) {
  constexpr std::size_t kMaxPoints = 16;
  points.push_back(point);
  if (points.size() <= kMaxPoints) return;
  points[1].offset = std::min(points[0].offset, points[1].offset);
  points.erase(points.begin());
}

std::string node_key(std::string_view node) { return std::string(kNodesPrefix).append(node); }

std::string recoveries_prefix(std::uint64_t stream_id) {
  return std::string(kRecoveriesPrefix) + std::to_string(stream_id) + '/';
}

std::string recoveries_key(std::uint64_t stream_id, std::uint32_t partition) {
  return recoveries_prefix(stream_id) + std::to_string(partition);
}

std::string adoption_key(std::uint64_t stream_id) {
  return std::string(kAdoptionsPrefix) + std::to_string(stream_id);
}

std::uint64_t random_id() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>(1)(device);
}

Catalog Catalog::of(const Listing& listing) {
  Catalog catalog{.revision = listing.revision};
  for (const Entry& entry : listing.entries) catalog.take(entry);
  return catalog;
}

void Catalog::take(const Entry& entry) {
  const std::string& key = entry.key;
  const auto update = [&](auto& map, const std::string& name, const auto& decode) {
    map.erase(name);
    unreadable_keys.erase(key);
    if (!entry.value) return;
    if (auto decoded = decode(entry)) {
      map.emplace(name, *std::move(decoded));
    } else {
      unreadable_keys.insert(key);
    }
  };

  revision = std::max(revision, entry.revision);
  if (key.starts_with(kRegistersPrefix)) {
    update(registers, key, decode_revised<Register, decode_register>);
  } else if (key.starts_with(kStreamsPrefix)) {
    update(streams, key.substr(kStreamsPrefix.size()), decode_known_stream);
  } else if (key.starts_with(kNodesPrefix)) {
    update(nodes, key.substr(kNodesPrefix.size()), decode_revised<NodeRecord>);
  } else if (key.starts_with(kRecoveriesPrefix)) {
    update(recoveries, key, [](const Entry& put) { return decode_record<Recoveries>(*put.value); });
  } else if (key.starts_with(kAdoptionsPrefix)) {
    update(adoptions, key, [](const Entry& put) { return put.value; });
  } else if (key.starts_with(kDeletionsPrefix)) {
    update(deletions, key, [](const Entry& put) { return put.value; });
  } else if (key == kRosterKey) {
    roster_revision = entry.value ? entry.revision : 0;
  }
}

Revised<Register> Catalog::register_of(const KnownStream& stream, std::uint32_t partition) const {
  const auto found = registers.find(register_key(stream.record.id, partition));
  if (found != registers.end()) return found->second;
  return {stream.record.first_register(partition)};
}

NodeNames Catalog::nodes_yet_to_delete(std::uint64_t stream_id) const {
  NodeNames names;
  for (const auto& [name, node] : nodes) {
    if (deletions.contains(deletion_key(name, stream_id))) names.push_back(name);
  }
  return names;
}

}  // namespace sluice::cluster
