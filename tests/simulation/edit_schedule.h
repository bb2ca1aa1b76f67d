#pragma once

#include <cstdint>

#include "tests/simulation/simulated_disk.h"
#include "tests/simulation/simulated_store.h"
#include "tests/support/editor.h"

namespace sluice::test {

// As run_schedule, but the stream's life is an Editor's.
void run_edit_schedule(std::uint64_t seed, Cheat cheat, EditCounts& counts);

struct ArchiveCounts : EditCounts {
  StoreCounts store;
  std::uint64_t crashes_after_evictions = 0;
  std::uint64_t archive_restores = 0;
};

// The same, for a stream whose archive fails, stalls and answers late.
void run_archive_schedule(std::uint64_t seed, Cheat cheat, ArchiveCounts& counts);

}  // namespace sluice::test
