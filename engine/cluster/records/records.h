// What etcd holds of the streams. This is a stored format: see docs/internals/replication.md.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "engine/cluster/records/codec.h"
#include "sluice/limits.h"

namespace sluice::cluster {

using NodeNames = std::vector<std::string>;

inline bool has_node(const NodeNames& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// A partition's register. An operator changes only `next_members` and `wanted_leader`, or recovers.
struct Register {
  static auto fields(auto& self) {
    return std::tie(self.epoch, self.leader, self.members, self.next_members, self.wanted_leader,
                    self.has_been_led, self.recovered_epoch, self.is_recovering);
  }

  bool is_held_by(std::string_view node) const {
    return leader == node || has_node(members, node) || has_node(next_members, node);
  }

  // Whether a replica with that promise was none of the survivors, who have all voted since.
  bool was_recovered_without(std::uint32_t promised_epoch) const {
    return !is_recovering && promised_epoch < recovered_epoch;
  }

  bool is_sound() const {
    const auto is_set = [](NodeNames names) {
      std::ranges::sort(names);
      return names.size() <= limits::kMaxReplicas &&
             std::ranges::adjacent_find(names) == names.end();
    };
    return epoch > 0 && !members.empty() && is_set(members) && is_set(next_members);
  }

  // Goes on with these alone, whatever they lack.
  void recover_with(NodeNames survivors) {
    members = std::move(survivors);
    next_members.clear();
    leader.clear();
    wanted_leader.clear();
    recovered_epoch = ++epoch;
    is_recovering = true;
  }

  std::uint32_t epoch = 1;
  std::string leader;  // Empty during an election.

  NodeNames members;
  NodeNames next_members;  // The leader makes these the members, once they have caught up.
  std::string
      wanted_leader;  // The leader hands over to it, once it is a member that has caught up.
  bool has_been_led = false;
  std::uint32_t recovered_epoch = 0;  // Records of earlier epochs may have been given up.
  bool is_recovering =
      false;  // Until a leader is established, every member must vote, whole or not.
};

inline std::optional<Register> decode_register(std::string_view bytes) {
  std::optional<Register> value = decode_record<Register>(bytes);
  return value && value->is_sound() ? value : std::nullopt;
}

struct StreamRecord {
  static auto fields(auto& self) {
    return std::tie(self.id, self.config, self.replicas, self.first_nodes, self.first_replicas,
                    self.origin);
  }

  // What a partition's register holds while its key is absent, so that one put makes a stream.
  Register first_register(std::uint32_t partition) const {
    Register first;
    for (std::size_t rank = 0; rank < std::min<std::size_t>(first_replicas, first_nodes.size());
         ++rank) {
      first.members.push_back(first_nodes[(partition + rank) % first_nodes.size()]);
    }
    if (!first.members.empty()) first.wanted_leader = first.members.front();
    if (!origin.empty() && first.members != NodeNames{origin}) {
      first.next_members = std::exchange(first.members, {origin});
    }
    return first;
  }

  std::uint64_t id = 0;
  std::string config;  // From encode_config.
  std::uint32_t replicas = 0;
  // These three never change.
  NodeNames first_nodes;
  std::uint32_t first_replicas = 0;
  std::string origin;  // The node that had it as a plain stream, if any.
};

inline constexpr std::string_view kStreamsPrefix = "streams/";
inline constexpr std::string_view kRegistersPrefix = "partitions/";

// Whether it can be the name of a directory, and of nothing else.
inline bool is_stream_name(std::string_view name) {
  constexpr std::size_t kMaxFileNameBytes = 255;
  return !name.empty() && name.size() <= kMaxFileNameBytes && name != "." && name != ".." &&
         !name.contains('/') && !name.contains('\0');
}

inline std::string stream_key(std::string_view name) {
  return std::string(kStreamsPrefix).append(name);
}
inline std::string registers_prefix(std::uint64_t stream_id) {
  return std::string(kRegistersPrefix) + std::to_string(stream_id) + '/';
}
inline std::string register_key(std::uint64_t stream_id, std::uint32_t partition) {
  return registers_prefix(stream_id) + std::to_string(partition);
}

// A node deletes a stream's files only when it is told to, by one of these keys, which it then
// deletes. So an etcd that has lost its data costs no record. The value is the stream's name.
inline std::string deletions_prefix(std::string_view node) {
  return std::string("deletions/").append(node) + '/';
}
inline std::string deletion_key(std::string_view node, std::uint64_t stream_id) {
  return deletions_prefix(node) + std::to_string(stream_id);
}

}  // namespace sluice::cluster
