// What the kernel lets this process use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace sluice::io {

// The CPUs' worth of time, rounded up, that the tightest quota allows among this process's cgroup
// and those above it, in cgroup v1 or v2. Empty if no quota can be seen. /proc and the cgroups are
// looked for below `root`.
std::optional<std::size_t> cpu_quota(const std::filesystem::path& root = "/");

// `count` of the `allowed` CPUs in their order, or all if there are no more. They start at `first`
// and wrap around: if every container on a host took the lowest, they would all share those.
std::vector<int> choose_cpus(std::vector<int> allowed, std::size_t count, int first);

// How much memory a ring that this thread makes now may pin. Empty if there is no limit.
std::optional<std::uint64_t> memlock_limit_bytes();

}  // namespace sluice::io
