#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingest/ingester.h"

namespace sluice::cli {

struct LoadPlan {
  IngestOptions ingest;  // Without its checks, which come from the producer.
  AckOptions acks;
  std::optional<std::uint64_t> expected_offset;
};

struct LoadTotals {
  void add(const LoadTotals& more);

  std::uint64_t appended = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t rejected = 0;
  std::uint64_t records_seen = 0;
  std::vector<FieldExtractor::Field> fields;  // With how many of those lacked each.
};

// One producer's work, from its input to its last confirm.
class Load {
 public:
  // Borrows `stream`.
  [[nodiscard]] static Outcome<std::unique_ptr<Load>> start(
      const Stream& stream, LoadPlan plan, const std::optional<std::string>& producer_name);

  Load(const Stream& stream, Producer producer, LoadPlan plan);

  Ingester& ingester() noexcept { return ingester_; }
  bool had_stored_records() const noexcept { return had_stored_records_; }

  // Stores what was read, however the ingester ended, and returns the first cause of failure.
  [[nodiscard]] Outcome<> finish(Outcome<> ingested);
  LoadTotals totals() const;

 private:
  RejectsFile* const rejects_;
  const bool had_stored_records_;
  BatchWriter writer_;
  Ingester ingester_;
};

}  // namespace sluice::cli
