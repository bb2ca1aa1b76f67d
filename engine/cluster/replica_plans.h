// What to write to etcd to move replicas and leaders. These do no I/O.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/cluster/changes.h"

namespace sluice::cluster {

// Adds a change of one register, on condition that it, its stream and the roster are as they were.
// It goes into the plan's last transaction, which then has room for one more put.
void add_register_change(Plan& plan, const Catalog& catalog, const std::string& name,
                         std::uint32_t partition, const Register& changed);

// Gives each partition as many members as the stream should have.
[[nodiscard]] Result<Plan> plan_resize(const Catalog& catalog, const NodeNames& up,
                                       const std::string& name);
[[nodiscard]] Result<Plan> plan_move(const Catalog& catalog, const std::string& name,
                                     std::uint32_t partition, const std::string& to,
                                     std::optional<std::string_view> from);
// Only the mark.
[[nodiscard]] Result<Plan> plan_drained(const Catalog& catalog, std::string_view node,
                                        bool is_drained);
Plan plan_evacuation(const Catalog& catalog, const NodeNames& up, const std::string& node);

// Gives the stream of stored offsets to each node that is up and lacks it, as far as its limit.
Plan plan_offsets_growth(const Catalog& catalog, const NodeNames& up);
Plan plan_offsets_without(const Catalog& catalog, const std::string& node);

// The name of one that has a replica on the node. Another than that of the offsets, if there is
// one.
std::optional<std::string> stream_held_by(const Catalog& catalog, std::string_view node);
[[nodiscard]] Result<Plan> plan_forget(const Catalog& catalog, const std::string& node);

}  // namespace sluice::cluster
