// The drive alone, measured with plain system calls and no engine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "common/outcome.h"
#include "perf/histogram.h"

namespace sluice::cli::perf {

// Each of these takes about a second at most, and ends early at a request to stop. Those that write
// make a file at `path`, and remove it. Rates are in bytes a second.

// Large direct writes into allocated space, several at a time, all of them flushed.
[[nodiscard]] Outcome<double> drive_write_rate(const std::filesystem::path& path,
                                               std::uint64_t max_bytes);

struct WriteSchedule {
  std::uint64_t batch_bytes = 0;
  // Between batches, each of which is timed from when it was due. None: one right after the other.
  std::optional<Nanoseconds> interval;
  std::uint64_t max_batches = 0;
  bool flushes = true;
};
// One write at a time, of all the batches that are due. Fails if it falls behind.
[[nodiscard]] Outcome<Histogram> drive_write_times(const std::filesystem::path& path,
                                                   const WriteSchedule& schedule);

// Large direct reads, several at a time.
[[nodiscard]] Outcome<double> drive_read_rate(std::span<const std::filesystem::path> files);
// Reads of a chunk's size at random places, one at a time.
[[nodiscard]] Outcome<Histogram> drive_read_times(std::span<const std::filesystem::path> files,
                                                  std::uint64_t count);

}  // namespace sluice::cli::perf
