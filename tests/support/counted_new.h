// Linking counted_new replaces operator new for the whole program.
#pragma once

#include <atomic>
#include <cstddef>

namespace sluice::test {

// On every thread.
inline std::atomic<std::size_t> allocation_count = 0;
inline thread_local bool refuse_allocations = false;

// While this is not 0, two allocations in so many fail, one after the other, on every thread that
// is not spared.
inline std::atomic<std::size_t> refusal_period = 0;
inline std::atomic<std::size_t> refusal_count = 0;
inline thread_local bool is_spared_refusals = false;

}  // namespace sluice::test
