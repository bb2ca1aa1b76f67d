// What etcd holds, decoded. This is a stored format: see docs/internals/cluster-records.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "engine/cluster/records/records.h"
#include "engine/cluster/records/registry.h"

namespace sluice::cluster {

struct NodeRecord {
  static auto fields(auto& self) {
    return std::tie(self.peer_address, self.labels, self.incarnation, self.start_token,
                    self.is_drained);
  }

  std::string peer_address;
  std::map<std::string, std::string> labels;
  std::uint64_t incarnation = 0;
  std::uint64_t start_token = 0;
  bool is_drained = false;
};

// Each time that a partition went on without its majority, oldest first: the epoch of that, and the
// offset before which the records were sure to stay.
struct Recoveries {
  static auto fields(auto& self) { return std::tie(self.points); }

  friend bool operator==(const Recoveries&, const Recoveries&) = default;
  void add(LogPoint point);

  std::vector<LogPoint> points;
};

inline constexpr std::string_view kNodesPrefix = "nodes/";
inline constexpr std::string_view kRecoveriesPrefix = "recoveries/";
inline constexpr std::string_view kAdoptionsPrefix = "adoptions/";
inline constexpr std::string_view kDeletionsPrefix = "deletions/";
// Put whenever a node is added, drained or forgotten, for a plan that chooses nodes to depend on.
inline constexpr std::string_view kRosterKey = "roster";

inline constexpr std::string_view kOffsetsStream = ".offsets";
inline constexpr std::uint32_t kMaxOffsetsReplicas = 5;

std::string node_key(std::string_view node);
std::string recoveries_prefix(std::uint64_t stream_id);
std::string recoveries_key(std::uint64_t stream_id, std::uint32_t partition);
// The value is the node that is making a plain stream a replicated one.
std::string adoption_key(std::uint64_t stream_id);

// For ids and tokens. Never 0.
std::uint64_t random_id();

template <typename T>
struct Revised {
  T value;
  Revision revision = 0;
};

struct KnownStream {
  StreamRecord record;
  StreamConfig config;
  Revision revision = 0;
};

template <typename T>
using ByName = std::map<std::string, T, std::less<>>;

struct Catalog {
  static Catalog of(const Listing& listing);

  void take(const Entry& entry);
  Revised<Register> register_of(const KnownStream& stream, std::uint32_t partition) const;
  // Those that have yet to delete their files of a removed stream.
  NodeNames nodes_yet_to_delete(std::uint64_t stream_id) const;

  Revision revision = 0;
  Revision roster_revision = 0;
  ByName<Revised<NodeRecord>> nodes;
  ByName<KnownStream> streams;
  // These by their keys.
  ByName<Revised<Register>> registers;
  ByName<Recoveries> recoveries;
  ByName<std::string> adoptions;
  ByName<std::string> deletions;
  std::set<std::string> unreadable_keys;
};

}  // namespace sluice::cluster
