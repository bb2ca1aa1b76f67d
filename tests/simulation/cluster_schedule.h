#pragma once

#include <cstdint>

#include "tests/simulation/simulated_cluster.h"

namespace sluice::test {

// What the schedules have come across, to show that they test something.
struct ClusterCounts {
  NetworkCounts network;
  std::uint64_t confirmed_records = 0;
  std::uint64_t epochs = 0;
  std::uint64_t power_cuts = 0;
  std::uint64_t pauses = 0;
  std::uint64_t cut_links = 0;
  std::uint64_t wiped_disks = 0;
  std::uint64_t member_changes = 0;  // That were carried out.
  std::uint64_t mended_segments = 0;
  std::uint64_t recoveries = 0;
};

// Runs a cluster of 3 or 5 through faults, ends them, and checks every replica. Throws a
// std::runtime_error if a promise is broken, or the cluster does not go on.
void run_cluster_schedule(std::uint64_t seed, ClusterCounts& counts);

}  // namespace sluice::test
