#pragma once

#include <chrono>
#include <stdexcept>
#include <thread>

#include "io/event.h"

namespace sluice::test {

// Turns a hang into a failure. No passing test waits this long.
inline constexpr std::chrono::seconds kPatience{60};
inline constexpr int kPatienceMs = std::chrono::milliseconds(kPatience).count();

inline void await(io::Latch& latch) {
  if (!latch.wait(io::deadline_after(kPatience))) throw std::runtime_error("waited in vain");
}

template <typename Condition>
bool eventually(Condition condition) {
  const io::Deadline deadline = io::deadline_after(kPatience);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace sluice::test
