#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/cluster/runner.h"

namespace sluice::cluster {

// Cluster::adopt. After a crash at any step, it can be called again.
[[nodiscard]] Result<> adopt_stream(const Engine& engine, Runner& runner, const std::string& name,
                                    std::optional<std::uint32_t> replicas);

}  // namespace sluice::cluster
