#pragma once

#include "cli/server_commands.h"

namespace sluice::cli {

// What `sluice cluster` does with its flags.
[[nodiscard]] Outcome<> run_cluster_action(const ClusterCall& call);

}  // namespace sluice::cli
