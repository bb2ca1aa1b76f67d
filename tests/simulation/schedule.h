#pragma once

#include <cstdint>

#include "tests/simulation/simulated_disk.h"

namespace sluice::test {

// What the schedules came to, to show that they reach what they are meant to.
struct Coverage {
  std::uint64_t power_cuts = 0;
  std::uint64_t kills = 0;
  std::uint64_t stops_while_opening = 0;
  std::uint64_t torn_tails = 0;
  std::uint64_t overlapping_writes = 0;
  std::uint64_t confirms = 0;
  std::uint64_t failed_appends = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t refusals = 0;
  std::uint64_t clock_steps = 0;
  std::uint64_t missed_deletions = 0;
  std::uint64_t rewinds = 0;
  std::uint64_t segments = 0;
  std::uint64_t trims = 0;
  std::uint64_t compactions = 0;
  std::uint64_t stops_in_upkeep = 0;
  std::uint64_t records_dropped = 0;
};

// One stream's life on a simulated disk, through several crashes, all decided by `seed`. Throws
// std::runtime_error at the first promise that is broken. Returns a digest of all that happened.
std::uint64_t run_schedule(std::uint64_t seed, Cheat cheat, Coverage& coverage);

}  // namespace sluice::test
