// What to write to etcd to make, change or delete a stream. These do no I/O.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/cluster/changes.h"

namespace sluice::cluster {

struct NewStream {
  std::string name;
  std::uint64_t id = 0;
  StreamConfig config;
  Placement placement;
  std::string origin;  // As in StreamRecord.
};

// Refuses the names that the cluster keeps for itself.
[[nodiscard]] Result<> check_host_stream_name(std::string_view name);
[[nodiscard]] Result<> check_replica_count(std::uint32_t replicas);

// These point into the catalog, or fail with kNotFound.
[[nodiscard]] Result<const KnownStream*> find_stream(const Catalog& catalog, std::string_view name);
[[nodiscard]] Result<const Revised<NodeRecord>*> find_node(const Catalog& catalog,
                                                           std::string_view name);
// Also fails if it is drained.
[[nodiscard]] Result<> check_node_is_open(const Catalog& catalog, std::string_view name);

[[nodiscard]] Result<Plan> plan_create(const Catalog& catalog, const NodeNames& up,
                                       const NewStream& wanted);
Plan plan_remove(const Catalog& catalog, std::string_view name, const KnownStream& stream);
[[nodiscard]] Result<Plan> plan_alter(std::string_view name, const KnownStream& stream,
                                      const StreamConfig& config,
                                      const std::optional<StreamConfig>& expected);
// Only the count that the stream should have.
Plan plan_replica_count(std::string_view name, const KnownStream& stream, std::size_t replicas);

}  // namespace sluice::cluster
