#pragma once

#include <cstdint>

#include "tests/simulation/simulated_disk.h"
#include "tests/support/editor.h"

namespace sluice::test {

// As run_schedule, but the stream's life is an Editor's.
void run_edit_schedule(std::uint64_t seed, Cheat cheat, EditCounts& counts);

}  // namespace sluice::test
