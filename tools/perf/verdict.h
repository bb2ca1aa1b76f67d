// Saying what limits a phase, from its figures and the drive's own.
#pragma once

#include <cstdint>

#include "perf/report.h"
#include "perf/usage.h"

namespace sluice::cli::perf {

// Rates are in bytes a second, at the drive. `rewrite_rate` is a part of `rate`.
Verdict judge_write_rate(double rate, double rewrite_rate, double drive_rate, const Usage& usage);

struct Upkeep {
  std::uint64_t rolls = 0;
  std::uint64_t rewritten_bytes = 0;
};
// `slowest_us` are the stages of the slowest 1%.
Verdict judge_confirm_times(const Histogram& times, const Histogram& drive_times,
                            const StagesUs& slowest_us, const Upkeep& upkeep, const Usage& usage);

// `busy_share` is the reader's.
Verdict judge_read_rate(double rate, double drive_rate, double busy_share, const Usage& usage);
Verdict judge_seek_times(const Histogram& times, const Histogram& drive_times);

}  // namespace sluice::cli::perf
