#include "engine/cluster/stream_plans.h"

#include <algorithm>
#include <utility>

#include "engine/cluster/failure.h"
#include "engine/cluster/loads.h"
#include "io/support/try.h"
#include "sluice/limits.h"

namespace sluice::cluster {
namespace {

constexpr std::uint32_t kDefaultReplicas = 3;

Transaction replace_stream_record(std::string_view name, Revision revision,
                                  const StreamRecord& record) {
  return {.conditions = {{stream_key(name), revision}},
          .puts = {{stream_key(name), encode_record(record)}}};
}

// Fills in what first_register goes by.
Result<> place_stream(const Catalog& catalog, const NodeNames& up, const Placement& placement,
                      std::size_t partitions, StreamRecord& record) {
  Loads loads(catalog, up);
  NodeNames ring = loads.open_nodes();
  if (ring.empty()) {
    return failure(ErrorCode::kNotFound,
                   "the cluster has no node that takes replicas; start or undrain one");
  }
  if (!placement.leader.empty()) SLUICE_TRY(check_node_is_open(catalog, placement.leader));
  const std::string leader =
      placement.leader.empty() ? loads.choose_leader(ring) : placement.leader;
  std::erase(ring, leader);
  ring.insert(ring.begin(), leader);

  const std::size_t replicas =
      std::min<std::size_t>(placement.replicas.value_or(kDefaultReplicas), ring.size());
  // A node that is down is used only to make up the count.
  while (ring.size() > replicas &&
         (!loads.is_up(ring.back()) || ring.size() >= partitions + replicas)) {
    ring.pop_back();
  }
  record.replicas = record.first_replicas = static_cast<std::uint32_t>(replicas);
  record.first_nodes = std::move(ring);
  return {};
}

}  // namespace

Result<> check_host_stream_name(std::string_view name) {
  if (is_stream_name(name) && !name.starts_with('.')) return {};
  return failure(ErrorCode::kInvalidArgument,
                 in_quotes(name) +
                     " cannot name a replicated stream; use 1 to 255 bytes, with no '/' in them "
                     "and no '.' first");
}

Result<> check_replica_count(std::uint32_t replicas) {
  if (replicas >= 1 && replicas <= limits::kMaxReplicas) return {};
  return failure(replicas == 0 ? ErrorCode::kInvalidArgument : ErrorCode::kLimitExceeded,
                 "a stream cannot have " + std::to_string(replicas) + " replicas; choose 1 to " +
                     std::to_string(limits::kMaxReplicas));
}

Result<const KnownStream*> find_stream(const Catalog& catalog, std::string_view name) {
  const auto found = catalog.streams.find(name);
  if (found != catalog.streams.end()) return &found->second;
  return failure(ErrorCode::kNotFound,
                 "the cluster has no stream " + in_quotes(name) + "; check both names");
}

Result<const Revised<NodeRecord>*> find_node(const Catalog& catalog, std::string_view name) {
  const auto found = catalog.nodes.find(name);
  if (found != catalog.nodes.end()) return &found->second;
  return failure(ErrorCode::kNotFound,
                 "the cluster has no node " + in_quotes(name) + "; check both names");
}

Result<> check_node_is_open(const Catalog& catalog, std::string_view name) {
  if (!SLUICE_TRY(find_node(catalog, name))->value.is_drained) return {};
  return failure(ErrorCode::kInvalidArgument,
                 "the node " + in_quotes(name) + " is drained; undrain it, or choose another");
}

Result<Plan> plan_create(const Catalog& catalog, const NodeNames& up, const NewStream& wanted) {
  for (const auto& [name, stream] : catalog.streams) {
    const bool has_name = name == wanted.name;
    const bool has_id = stream.record.id == wanted.id;
    if (has_name && has_id) return Plan{};
    if (has_name) {
      return failure(ErrorCode::kAlreadyExists,
                     "the cluster has a stream " + in_quotes(name) + " already; use another name");
    }
    if (has_id) {
      return failure(ErrorCode::kAlreadyExists,
                     in_quotes(wanted.name) + " has the id of the cluster's stream " +
                         in_quotes(name) + "; copy its records to a new stream instead");
    }
  }

  // A restored stream has its old id. An old replica's epochs would pass for the new history's.
  if (const NodeNames late = catalog.nodes_yet_to_delete(wanted.id); !late.empty()) {
    return failure(ErrorCode::kInUse,
                   in_quotes(wanted.name) + " has the id of a deleted stream that the node " +
                       in_quotes(late.front()) + " still has; start or forget that node");
  }

  StreamRecord record{.id = wanted.id, .origin = wanted.origin};
  record.config = SLUICE_TRY(encode_config(wanted.config));
  const std::uint32_t partitions = SLUICE_TRY(decode_config(record.config)).partitions;
  SLUICE_TRY(place_stream(catalog, up, wanted.placement, partitions, record));

  Transaction create = replace_stream_record(wanted.name, 0, record);
  create.conditions.push_back({std::string(kRosterKey), catalog.roster_revision});
  if (!wanted.origin.empty()) create.deleted_keys.push_back(adoption_key(wanted.id));
  return Plan{std::move(create)};
}

Plan plan_remove(const Catalog& catalog, std::string_view name, const KnownStream& stream) {
  const std::uint64_t id = stream.record.id;
  Transaction remove{.conditions = {{stream_key(name), stream.revision},
                                    {std::string(kRosterKey), catalog.roster_revision}},
                     .deleted_keys = {stream_key(name)},
                     .deleted_prefixes = {registers_prefix(id), recoveries_prefix(id)}};
  for (const auto& [node, record] : catalog.nodes) {
    remove.puts.push_back({deletion_key(node, id), std::string(name)});
  }
  return {std::move(remove)};
}

Result<Plan> plan_alter(std::string_view name, const KnownStream& stream,
                        const StreamConfig& config, const std::optional<StreamConfig>& expected) {
  const StreamConfig& present = stream.config;
  if (config == present) return Plan{};
  if (expected && *expected != present) {
    return failure(ErrorCode::kConflict, "the config of " + in_quotes(name) +
                                             " has changed meanwhile; look at it, then try again");
  }
  if (config.partitions != present.partitions || config.binding_keys != present.binding_keys ||
      config.compact != present.compact || config.first_offset != present.first_offset) {
    return failure(ErrorCode::kInvalidArgument,
                   "the partitions, binding keys, compaction and first offset of " +
                       in_quotes(name) + " cannot change; copy it to a new stream");
  }
  StreamRecord record = stream.record;
  record.config = SLUICE_TRY(encode_config(config));
  return Plan{replace_stream_record(name, stream.revision, record)};
}

Plan plan_replica_count(std::string_view name, const KnownStream& stream, std::size_t replicas) {
  if (stream.record.replicas == replicas) return {};
  StreamRecord record = stream.record;
  record.replicas = static_cast<std::uint32_t>(replicas);
  return {replace_stream_record(name, stream.revision, record)};
}

}  // namespace sluice::cluster
