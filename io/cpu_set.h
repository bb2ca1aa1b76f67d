#pragma once

#include <sched.h>

#include <cstddef>
#include <span>
#include <vector>

namespace sluice::io {

// An affinity mask that does not end at CPU 1023, as one cpu_set_t does.
class CpuSet {
 public:
  static constexpr int kMaxCpus = 16384;

  // Each of `cpus` is from 0 to kMaxCpus - 1.
  explicit CpuSet(std::span<const int> cpus = {}) : sets_(kMaxCpus / CPU_SETSIZE) {
    for (const int cpu : cpus) CPU_SET_S(cpu, size_bytes(), data());
  }

  cpu_set_t* data() { return sets_.data(); }
  std::size_t size_bytes() const { return sets_.size() * sizeof(cpu_set_t); }

  std::vector<int> cpus() const {
    std::vector<int> found;
    for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
      if (CPU_ISSET_S(cpu, size_bytes(), sets_.data())) found.push_back(cpu);
    }
    return found;
  }

 private:
  std::vector<cpu_set_t> sets_;
};

}  // namespace sluice::io
