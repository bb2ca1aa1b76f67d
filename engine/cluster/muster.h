#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/cluster/changes.h"
#include "engine/cluster/roll_call.h"

namespace sluice::cluster {

// What etcd holds, beside what the nodes have answered to a roll call. It does no I/O.
class Muster {
 public:
  // Both must outlive it.
  Muster(const Catalog& catalog, const RollAnswers& answers);

  ClusterStatus status() const;
  // Adds to `plan` for each partition of the stream that has lost its majority, and returns those.
  // One without copies is returned too, but nothing can be planned for it.
  [[nodiscard]] Result<std::vector<ClusterStatus::Partition>> plan_recovery(const std::string& name,
                                                                            Plan& plan) const;

 private:
  struct Report {
    std::string node;
    ReplicaReport replica;
  };

  ClusterStatus::Partition describe(const std::string& name, std::uint32_t number) const;
  // The copies to go on with, be they members or about to be. Fails if a better one may be running.
  Result<std::vector<ClusterStatus::Copy>> survivors_of(const ClusterStatus::Partition& partition,
                                                        const Register& held) const;

  const Catalog& catalog_;
  const RollAnswers& answers_;
  // By stream id and partition.
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::vector<Report>> reports_;
};

}  // namespace sluice::cluster
