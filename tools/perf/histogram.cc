#include "perf/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sluice::cli::perf {
namespace {

void add_weighted(StagesUs& sums, const StagesUs& stages, double weight) {
  for (std::size_t stage = 0; stage < sums.size(); ++stage) sums[stage] += stages[stage] * weight;
}

}  // namespace

std::size_t Histogram::bucket_of(Nanoseconds time) {
  const std::uint64_t ns =
      std::clamp<std::int64_t>(time.count(), 0, (std::int64_t{1} << kRangeBits) - 1);
  const std::size_t shift = std::bit_width(ns >> (kPrecisionBits + 1));
  return (shift << kPrecisionBits) + (ns >> shift);
}

Nanoseconds Histogram::last_of(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket >> kPrecisionBits, 1) - 1;
  return Nanoseconds(((bucket - (shift << kPrecisionBits) + 1) << shift) - 1);
}

void Histogram::add(Nanoseconds time, std::uint64_t count) {
  counts_[bucket_of(time)] += count;
  count_ += count;
  ++samples_;
  max_ = std::max(max_, time);
}

void Histogram::add(const Histogram& other) {
  for (std::size_t bucket = 0, last = bucket_of(other.max_); bucket <= last; ++bucket) {
    counts_[bucket] += other.counts_[bucket];
  }
  count_ += other.count_;
  samples_ += other.samples_;
  max_ = std::max(max_, other.max_);
}

void Histogram::clear() {
  std::fill_n(counts_.begin(), bucket_of(max_) + 1, 0);
  count_ = samples_ = 0;
  max_ = {};
}

double Histogram::quantile_us(double share) const {
  // Less a little, or 0.07 of 100 would be rank 8.
  const auto rank = std::max<std::uint64_t>(
      1, static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(count_) * (1 - 1e-15))));
  std::uint64_t seen = 0;
  for (std::size_t bucket = 0; bucket + 1 < kBuckets; ++bucket) {
    seen += counts_[bucket];
    if (seen >= rank) return in_seconds(std::min(last_of(bucket), max_)) * 1e6;
  }
  return in_seconds(max_) * 1e6;
}

void StagedHistogram::add(Nanoseconds time, const StagesUs& stages, std::uint64_t count) {
  times_.add(time, count);
  add_weighted(sums_[Histogram::bucket_of(time)], stages, static_cast<double>(count));
}

void StagedHistogram::add(const StagedHistogram& other) {
  times_.add(other.times_);
  for (std::size_t bucket = 0; bucket < sums_.size(); ++bucket) {
    add_weighted(sums_[bucket], other.sums_[bucket], 1);
  }
}

StagesUs StagedHistogram::mean_between(double low_share, double high_share) const {
  const double low = low_share * static_cast<double>(times_.count());
  const double high = high_share * static_cast<double>(times_.count());
  StagesUs mean{};
  double before = 0;
  for (std::size_t bucket = 0; bucket < sums_.size(); ++bucket) {
    const auto count = static_cast<double>(times_.counts_[bucket]);
    const double inside = std::min(before + count, high) - std::max(before, low);
    if (inside > 0) add_weighted(mean, sums_[bucket], inside / count / (high - low));
    before += count;
  }
  return mean;
}

}  // namespace sluice::cli::perf
