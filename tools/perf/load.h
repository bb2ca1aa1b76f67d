// Producers and live readers at work on one stream.
#pragma once

#include <cstdint>
#include <optional>

#include "perf/reads.h"
#include "perf/report.h"
#include "perf/verdict.h"
#include "perf/workload.h"

namespace sluice::cli::perf {

struct LoadPlan {
  // After the warm-up, it ends with whichever of these two comes first.
  std::optional<std::uint64_t> records;
  std::optional<Nanoseconds> duration;
  Nanoseconds warmup{};
  // Producers that have sent this many sit out the rest of the warm-up.
  std::optional<std::uint64_t> warmup_records;
  std::optional<std::uint64_t> rate;  // Records a second, of all producers. None: full speed.
  std::uint64_t producers = 1;
  std::uint64_t consumers = 0;
  std::uint64_t batch_records = 1;
  std::optional<std::uint64_t> batches_in_flight;  // For each producer.
  bool blocking = false;
  const FilledStream* replayed_beside = nullptr;
};

struct LoadResult {
  Section section;
  std::uint64_t appended_records = 0;  // The warm-up's too.
  double records_per_second = 0;
  std::uint64_t measured_records = 0;
  Usage usage;
  Upkeep upkeep;
};

// Appends to an empty stream, and prints a line each second that begins with `name`. A stop request
// ends it early, with the figures so far.
[[nodiscard]] Outcome<LoadResult> run_load(const char* name, const Stream& stream,
                                           const Workload& workload, const LoadPlan& plan);

}  // namespace sluice::cli::perf
