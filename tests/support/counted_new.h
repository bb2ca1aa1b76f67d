// Linking counted_new replaces operator new for the whole program.
#pragma once

#include <atomic>
#include <cstddef>

namespace sluice::test {

// On every thread.
inline std::atomic<std::size_t> allocation_count = 0;
inline thread_local bool refuse_allocations = false;

}  // namespace sluice::test
