#include "perf/settings.h"

#include <sched.h>

#include <algorithm>

#include "common/text.h"
#include "sluice/limits.h"

namespace sluice::cli::perf {
namespace {

constexpr std::uint64_t kDefaultSizeBytes = 1024;
constexpr std::uint64_t kDefaultCardinality = 100;
constexpr std::chrono::seconds kDefaultDuration{5};
constexpr std::chrono::milliseconds kDefaultWarmup{500};
constexpr std::chrono::hours kLongestDuration{24};
// More than a record's tag and framing take.
constexpr std::uint64_t kRecordOverheadBytes = 24;

Outcome<> check_range(const char* flag, std::optional<std::uint64_t> value, std::uint64_t least,
                      std::uint64_t most) {
  if (!value || (*value >= least && *value <= most)) return {};
  return wrong_call("{} takes {} to {}, not {}", flag, least, most, *value);
}

Outcome<> check_ranges(const PerfOptions& options) {
  const std::uint64_t size_bytes = options.size_bytes.value_or(kDefaultSizeBytes);
  SLUICE_TRY(check_range("--size", size_bytes, sizeof(Stamp), limits::kMaxRecordBytes));
  SLUICE_TRY(check_range("--batch", options.batch_records, 1,
                         limits::kMaxBatchBytes / (size_bytes + kRecordOverheadBytes)));
  SLUICE_TRY(check_range("--records", options.records, 1, 1'000'000'000'000));
  SLUICE_TRY(check_range("--rate", options.rate, 1, 1'000'000'000));
  SLUICE_TRY(check_range("--cardinality", options.cardinality, 0, Workload::kMaxCardinality));
  SLUICE_TRY(check_range("--partitions", options.partitions, 1, limits::kMaxPartitions));
  SLUICE_TRY(check_range("--producers", options.producers, 1, 256));
  SLUICE_TRY(check_range("--consumers", options.consumers, 0, 1024));
  SLUICE_TRY(check_range("--in-flight", options.batches_in_flight, 1, 1'000'000));
  SLUICE_TRY(check_range("--selectivity", options.selectivity_percent, 1, 100));
  SLUICE_TRY(check_range("--seeks", options.seeks, 1, 1'000'000));
  if (options.duration == Nanoseconds(0) || options.duration > kLongestDuration) {
    return wrong_call("--duration takes a time above 0, up to 24h");
  }
  if (options.warmup > kLongestDuration) return wrong_call("--warmup takes up to 24h");
  return {};
}

Outcome<> check_filter(const PerfOptions& options, std::uint64_t cardinality) {
  if (cardinality == 0 &&
      (options.selectivity_percent || std::ranges::count(options.only, PerfPhase::kFilter) > 0)) {
    return wrong_call("records without tags cannot be filtered; give a --cardinality above 0");
  }
  const std::uint64_t values = filter_values(options, cardinality);
  if (values <= limits::kMaxFilterTags) return {};
  return wrong_call("--selectivity asks for {} tags, and a filter takes {}; lower it", values,
                    limits::kMaxFilterTags);
}

LoadPlan plan_at(const PerfOptions& options, std::optional<std::uint64_t> rate) {
  // What the engine writes best, or at a fixed rate a millisecond's worth.
  const std::uint64_t batch_bytes = std::min<std::uint64_t>(options.partitions.value_or(1), 8)
                                    << 20;
  std::uint64_t batch_records =
      batch_bytes / (options.size_bytes.value_or(kDefaultSizeBytes) + kRecordOverheadBytes);
  if (rate) batch_records = std::min(batch_records, *rate / options.producers / 1000);
  return {
      .records = options.records,
      .duration = options.records ? options.duration : options.duration.value_or(kDefaultDuration),
      .warmup = options.warmup.value_or(options.records ? Nanoseconds(0) : kDefaultWarmup),
      .rate = rate,
      .producers = options.producers,
      .consumers = options.consumers.value_or(rate ? 1 : 0),
      .batch_records = options.batch_records.value_or(std::max<std::uint64_t>(batch_records, 1)),
      .batches_in_flight = options.blocking ? 1 : options.batches_in_flight,
      .blocking = options.blocking};
}

}  // namespace

Outcome<> check_options(const PerfOptions& options) {
  SLUICE_TRY(check_ranges(options));
  if (!options.compare.empty() && options.compare.size() != 2) {
    return wrong_call("--compare takes two files from sluice perf --json");
  }
  if (!options.stream.empty() && !runs_phase(options, PerfPhase::kAppend)) {
    if (!runs_phase(options, PerfPhase::kLive)) return {};  // The rest needs the stream.
    return wrong_call("the live phase keeps no stream; give --directory in place of STREAM");
  }
  return check_filter(options, options.cardinality.value_or(kDefaultCardinality));
}

Outcome<> check_describes(const PerfOptions& options, const Workload& workload,
                          const StreamConfig& config) {
  const auto differs = [](const auto& given, const auto& actual) {
    return given && *given != actual;
  };
  for (const auto& [flag, wrong] : std::initializer_list<std::pair<const char*, bool>>{
           {"--records", differs(options.records, workload.records)},
           {"--size", differs(options.size_bytes, workload.size_bytes)},
           {"--cardinality", differs(options.cardinality, workload.cardinality)},
           {"--arrival", differs(options.arrival, workload.arrival)},
           {"--compressible", options.compressible && !workload.compressible},
           {"--partitions", differs(options.partitions, config.partitions)},
           {"--segment-bytes", differs(options.config.segment_bytes, config.segment_bytes)},
           {"--compression", differs(options.config.compression, config.compression)}}) {
    if (wrong) {
      return wrong_call("{} was filled with another {}; leave the flag out, or name a new stream",
                        options.stream, flag);
    }
  }
  return check_filter(options, workload.cardinality);
}

bool runs_phase(const PerfOptions& options, PerfPhase phase) {
  if (!options.only.empty()) return std::ranges::count(options.only, phase) > 0;
  // At a fixed rate, the append phase is a live one already.
  return phase != PerfPhase::kLive || !options.rate;
}

Outcome<EngineOptions> engine_options(const PerfOptions& options) {
  EngineOptions engine;
  if (!options.workers) return engine;
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return fail("cannot list the CPUs: {}; leave --workers out", describe_errno(errno));
  }
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) != 0) engine.cpus.push_back(cpu);
  }
  SLUICE_TRY(check_range("--workers", options.workers, 1, engine.cpus.size()));
  engine.cpus.resize(*options.workers);
  return engine;
}

Outcome<StreamConfig> stream_config(const PerfOptions& options) {
  StreamConfig config{.partitions = options.partitions.value_or(1)};
  config.max_record_bytes = std::max(config.max_record_bytes, options.size_bytes.value_or(0));
  SLUICE_TRY(options.config.apply_to(config));
  return config;
}

Workload new_workload(const PerfOptions& options) {
  return {.size_bytes = options.size_bytes.value_or(kDefaultSizeBytes),
          .cardinality = options.cardinality.value_or(kDefaultCardinality),
          .arrival = options.arrival.value_or(Arrival::kMixed),
          .compressible = options.compressible};
}

LoadPlan append_plan(const PerfOptions& options, std::uint64_t free_bytes) {
  constexpr std::uint64_t kDefaultStreamBytes = 4'000'000'000;
  LoadPlan plan = plan_at(options, options.rate);
  if (!options.records && !options.duration) {
    const std::uint64_t stream_bytes = std::min(kDefaultStreamBytes, free_bytes / 4);
    plan.records = 1 + stream_bytes / (new_workload(options).size_bytes + kRecordOverheadBytes);
    if (!options.warmup) plan.warmup_records = plan.records;
  }
  return plan;
}

LoadPlan live_plan(const PerfOptions& options, std::optional<double> appended_per_second) {
  constexpr std::uint64_t kRecordsPerSecond = 10'000;
  constexpr std::uint64_t kBytesPerSecond = 100'000'000;
  std::uint64_t rate =
      std::min(kRecordsPerSecond, kBytesPerSecond / new_workload(options).size_bytes);
  if (appended_per_second) {
    rate = std::clamp<std::uint64_t>(static_cast<std::uint64_t>(*appended_per_second / 2), 1, rate);
  }
  LoadPlan plan = plan_at(options, options.rate.value_or(rate));
  if (!options.rate) {
    // The flags that sized a run at full speed would make this one last for minutes, or send a
    // batch too rarely to time.
    plan.duration = options.duration.value_or(kDefaultDuration);
    plan.batch_records = std::min(plan.batch_records, std::max<std::uint64_t>(rate / 100, 1));
  }
  return plan;
}

LoadPlan sweep_plan(const PerfOptions& options, std::optional<std::uint64_t> rate,
                    std::uint64_t free_bytes) {
  LoadPlan plan = plan_at(options, rate);
  plan.records = 1 + free_bytes / 4 / (new_workload(options).size_bytes + kRecordOverheadBytes);
  plan.warmup_records = plan.records;
  plan.duration = options.duration.value_or(std::chrono::seconds(1));
  plan.warmup = options.warmup.value_or(std::chrono::milliseconds(200));
  plan.consumers = options.consumers.value_or(0);
  return plan;
}

std::uint64_t filter_values(const PerfOptions& options, std::uint64_t cardinality) {
  return std::max<std::uint64_t>(
      1, (cardinality * options.selectivity_percent.value_or(0) + 50) / 100);
}

}  // namespace sluice::cli::perf
