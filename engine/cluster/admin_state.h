#pragma once

#include <memory>

#include "engine/cluster/net/etcd.h"
#include "engine/cluster/roll_call.h"
#include "engine/cluster/views.h"
#include "sluice/cluster.h"

namespace sluice {

struct ClusterAdmin::State {
  // Of every node.
  Result<cluster::RollAnswers> call_roll() const;
  // As its own node sees them, or by a roll call if it has none that is running.
  Result<cluster::NodeNames> up_nodes() const;

  std::shared_ptr<cluster::Etcd> etcd;
  std::shared_ptr<const cluster::Views> views;  // Null unless it is a Cluster's.
};

}  // namespace sluice
