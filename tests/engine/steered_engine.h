// A real engine whose clock, and whether it works in the background, are up to the test.
#pragma once

#include <atomic>
#include <chrono>

#include "sluice/engine.h"

namespace sluice::test {

// Stands still until it is moved.
class SteeredClock {
 public:
  Time now() const { return now_; }
  void advance(std::chrono::nanoseconds by) { now_ = now() + by; }

 private:
  std::atomic<Time> now_{std::chrono::sys_days(std::chrono::year(2026) / 11 / 7)};
};

// Without it, nothing expires by age or is rewritten unless the test asks.
enum class Background { kOn, kOff };

// `clock` has to outlive the engine and its handles.
Engine start_steered(const SteeredClock& clock, Background background,
                     const EngineOptions& options = {});

}  // namespace sluice::test
