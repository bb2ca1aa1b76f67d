// The loop of reading, planning and swapping by which etcd is changed.
#pragma once

#include <functional>
#include <stop_token>
#include <vector>

#include "engine/cluster/catalog.h"
#include "engine/cluster/net/etcd.h"

namespace sluice::cluster {

// Each transaction stands alone. Empty if there is nothing left to do.
using Plan = std::vector<Transaction>;

// Fails with kUnsupported if a key cannot be decoded, since a plan would pass over it.
[[nodiscard]] Result<Catalog> read_catalog(Etcd& etcd, const std::stop_token& stop = {});

// Plans afresh until a whole plan has succeeded. A transaction without an answer may have happened,
// so a planner has to know its own work when it sees it.
[[nodiscard]] Result<> carry_out(Etcd& etcd,
                                 const std::function<Result<Plan>(const Catalog&)>& planner,
                                 const std::stop_token& stop = {});

}  // namespace sluice::cluster
