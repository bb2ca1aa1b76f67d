#pragma once

#include <chrono>
#include <ctime>

namespace sluice::cli::perf {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::nanoseconds;

inline double in_seconds(Nanoseconds time) { return std::chrono::duration<double>(time).count(); }

// User and system time of every thread: the engine's and the load generator's.
inline Nanoseconds process_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Nanoseconds(time.tv_nsec);
}

}  // namespace sluice::cli::perf
