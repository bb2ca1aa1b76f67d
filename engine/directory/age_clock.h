#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>

#include "engine/directory/state_file.h"
#include "io/runtime.h"

namespace sluice::engine {

// The clock that a stream's records grow old by. It starts at the time of day, and then counts only
// time that really passes, so setting the wall clock expires nothing.
//
// Within a boot it follows the machine's uptime. Across a reboot only the wall clock can tell how
// long the machine was down. An anchor in the state file carries it from one process to the next.
// Threads: read() on any, once the stream is open; the others on any but a worker.
class AgeClock {
 public:
  // The wall clock has stepped if the skew changes by more than this.
  static constexpr std::int64_t kStepNs = 1'000'000'000;
  // Of two clocks that differ by more than this, one is plainly wrong.
  static constexpr std::int64_t kPlainlyWrongNs =
      std::chrono::nanoseconds(std::chrono::hours(24)).count();

  struct Reading {
    std::int64_t wall_ns = 0;
    std::int64_t age_ns = 0;

    std::int64_t skew_ns() const { return difference_ns(wall_ns, age_ns); }
    bool has_stepped_from(std::int64_t earlier_skew_ns) const;
  };

  // `from_ns - amount_ns`, held within the range of times.
  static std::int64_t difference_ns(std::int64_t from_ns, std::int64_t amount_ns);

  AgeClock(io::Runtime& runtime, StateFile& state) : runtime_(runtime), state_(state) {}

  static ClockAnchor first_anchor(io::Runtime& runtime);

  // Sets the clock, as the stream is opened.
  void resume(const StateFile::Header& header);
  Reading read() const;

  // For the writer: as read(), and makes the anchor durable if it is new or the wall clock has
  // stepped. Otherwise a reboot would have the step counted as time that passed. An anchor that is
  // only old is renewed without a flush.
  Result<Reading> read_and_anchor();

 private:
  io::Runtime& runtime_;
  StateFile& state_;
  std::int64_t uptime_less_age_ns_ = 0;

  std::mutex mutex_;
  std::optional<Reading> anchored_;  // Empty unless an anchor of this boot is stored.
};

}  // namespace sluice::engine
