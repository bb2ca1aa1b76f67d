#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "perf/clocks.h"

namespace sluice::cli::perf {

// Counts times in buckets that are at most 1/128 as wide as their values, up to 39 hours.
class Histogram {
 public:
  Histogram() : counts_(kBuckets) {}

  void add(Nanoseconds time, std::uint64_t count = 1);
  void add(const Histogram& other);
  void clear();

  std::uint64_t count() const { return count_; }
  // The time that `share` (0 to 1) of them did not exceed, rounded up to its bucket's end. Exact
  // for 1, and 0 if there are none.
  double quantile_us(double share) const;
  // False if so few times were measured that this quantile would only be the largest.
  bool resolves(double share) const {
    return share <= 0.5 || share == 1 || static_cast<double>(samples_) * (1 - share) > 0.999;
  }

 private:
  friend class StagedHistogram;
  static constexpr int kPrecisionBits = 7;
  static constexpr int kRangeBits = 47;
  static constexpr std::size_t kBuckets = (kRangeBits - kPrecisionBits + 1) << kPrecisionBits;

  static std::size_t bucket_of(Nanoseconds time);
  static Nanoseconds last_of(std::size_t bucket);

  std::vector<std::uint64_t> counts_;
  std::uint64_t count_ = 0;
  std::uint64_t samples_ = 0;  // Times measured: the records of a batch share one.
  Nanoseconds max_{};
};

inline constexpr auto kStageNames =
    std::to_array<std::string_view>({"send", "queue", "encode", "write", "flush", "other"});
using StagesUs = std::array<double, kStageNames.size()>;

// Also keeps where each bucket's confirms spent their time.
class StagedHistogram {
 public:
  StagedHistogram() : sums_(Histogram::kBuckets) {}

  void add(Nanoseconds time, const StagesUs& stages, std::uint64_t count);
  void add(const StagedHistogram& other);

  const Histogram& times() const { return times_; }
  // Of those that lie between two quantiles.
  StagesUs mean_between(double low_share, double high_share) const;

 private:
  Histogram times_;
  std::vector<StagesUs> sums_;
};

}  // namespace sluice::cli::perf
