// `sluice perf`: a load generator that checks what it reads back.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/config_changes.h"
#include "common/outcome.h"

namespace sluice::cli {

enum class PerfPhase { kAppend, kLive, kReplay, kFilter, kSeek };
enum class Arrival { kMixed, kGrouped };

struct PerfOptions {
  std::string stream;  // Empty: one that is removed afterwards.
  std::string directory;
  std::vector<PerfPhase> only;

  std::optional<std::uint64_t> records;
  std::optional<std::chrono::nanoseconds> duration;
  std::optional<std::chrono::nanoseconds> warmup;
  std::optional<std::uint64_t> rate;
  std::optional<std::uint64_t> size_bytes;
  std::optional<std::uint64_t> cardinality;
  std::optional<Arrival> arrival;
  bool compressible = false;

  std::uint64_t producers = 1;
  std::optional<std::uint64_t> consumers;
  std::optional<std::uint64_t> batch_records;
  std::optional<std::uint64_t> batches_in_flight;
  bool blocking = false;
  std::string beside_replay;

  std::optional<std::uint32_t> partitions;
  std::optional<std::uint64_t> workers;
  ConfigChanges config;

  std::optional<std::uint64_t> selectivity_percent;
  std::uint64_t seeks = 200;

  bool sweep = false;
  bool skip_drive = false;
  std::vector<std::string> compare;

  bool json = false;
  std::string html;
};

Outcome<> run(const PerfOptions& options);

}  // namespace sluice::cli
