// A cluster's status, by the names that clients use.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "sluice/cluster.h"

namespace sluice::cli {

class ClusterReport {
 public:
  using Partition = ClusterStatus::Partition;

  explicit ClusterReport(ClusterAdmin admin) : admin_(std::move(admin)) {}

  // Asks etcd and the nodes.
  [[nodiscard]] Outcome<> update();

  const ClusterStatus& status() const { return status_; }
  std::string name_of(const Partition& partition) const;
  // Null if there is none.
  const Partition* find_partition(const std::string& name) const;
  // Returns its name in the cluster.
  [[nodiscard]] Outcome<std::string> find_stream(const std::string& name) const;

  std::string as_text() const;
  std::string as_json() const;

 private:
  ClusterAdmin admin_;
  ClusterStatus status_;
  std::map<std::string, std::vector<std::string>> partition_names_;  // By the cluster's names.
};

}  // namespace sluice::cli
