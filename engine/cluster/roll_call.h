// Asks the nodes how they are, through etcd, so that an operator needs no way to reach them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "engine/cluster/catalog.h"
#include "engine/cluster/net/etcd.h"
#include "engine/cluster/protocol/node.h"

namespace sluice::cluster {

inline constexpr std::string_view kRollCallKey = "roll/call";

struct RollAnswer {
  // It has to fit in one request to etcd, of 1.5 MiB.
  static constexpr std::size_t kMaxReplicas = 30'000;

  static auto fields(auto& self) { return std::tie(self.call, self.replicas); }

  Revision call = 0;
  std::vector<ReplicaReport> replicas;
};

using RollAnswers = ByName<RollAnswer>;

std::string roll_answer_key(std::string_view node);
Transaction answer_roll_call(std::string_view node, RollAnswer answer);

// Returns once these nodes have answered, or after 2 s.
[[nodiscard]] Result<RollAnswers> call_roll(Etcd& etcd, const NodeNames& awaited);

}  // namespace sluice::cluster
