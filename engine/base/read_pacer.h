#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>

#include "io/runtime.h"

namespace sluice::engine {

// A confirm is several requests in a row, and each waits behind the reads that the device has. So
// while the engine appends, this limits what each reader may have at the device. The limit halves
// whenever a run takes twice as long as the quickest of late, and otherwise creeps up.
// Threads: any. Workers that race lose an adjustment, and no more.
class ReadPacer {
 public:
  explicit ReadPacer(io::Runtime& runtime) : runtime_(runtime) {}

  // For a run that was submitted at this uptime.
  void note_confirm(io::Duration submitted_uptime) {
    const io::Duration now = runtime_.uptime().elapsed;
    const io::Duration taken = now - submitted_uptime;
    const bool was_idle = now > paced_until_.exchange(now + kMemory, kRelaxed);
    const io::Duration quickest = was_idle ? taken : quickest_.load(kRelaxed);
    quickest_.store(std::min(taken, quickest + quickest / kForgettingRuns), kRelaxed);
    const std::size_t limit_bytes = was_idle ? kMinBytes : limit_bytes_.load(kRelaxed);
    limit_bytes_.store(std::clamp(taken > 2 * quickest ? limit_bytes / 2 : limit_bytes + kStepBytes,
                                  kMinBytes, kMaxBytes),
                       kRelaxed);
  }

  // Empty while nothing is appended.
  std::optional<std::size_t> limit_bytes() const {
    const io::Duration until = paced_until_.load(kRelaxed);
    if (until == io::Duration::min() || runtime_.uptime().elapsed > until) return std::nullopt;
    return limit_bytes_.load(kRelaxed);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr std::size_t kMinBytes = std::size_t{512} << 10;
  static constexpr std::size_t kMaxBytes = std::size_t{8} << 20;
  static constexpr std::size_t kStepBytes = std::size_t{16} << 10;
  static constexpr int kForgettingRuns = 512;
  static constexpr std::chrono::milliseconds kMemory{250};

  io::Runtime& runtime_;
  std::atomic<io::Duration> paced_until_ = io::Duration::min();
  std::atomic<io::Duration> quickest_ = io::Duration::zero();
  std::atomic<std::size_t> limit_bytes_ = kMinBytes;
};

}  // namespace sluice::engine
