#include "engine/maintain/merge_policy.h"

#include <algorithm>
#include <ranges>

#include "engine/format/config_format.h"

namespace sluice::engine {
namespace {

constexpr std::uint64_t kSmallTaggedRunBytes = std::uint64_t{512} << 10;
constexpr std::uint64_t kSmallUntaggedRunBytes = std::uint64_t{16} << 10;
constexpr std::uint64_t kWorthSealingEarlyBytes = std::uint64_t{256} << 10;
constexpr std::uint64_t kMergeGrowth = 8;
constexpr std::size_t kMaxSegmentsMerged = 64;

std::uint64_t data_bytes_of(const index::SegmentIndex& index) {
  return index.end().position - index.start().position;
}

}  // namespace

bool has_small_runs(const index::SegmentIndex& index) {
  const index::Summary summary = index.summary();
  return summary.run_count > 1 &&
         data_bytes_of(index) / summary.run_count <
             (summary.has_tags() ? kSmallTaggedRunBytes : kSmallUntaggedRunBytes);
}

// A compacted stream is rewritten only when it has doubled, so a seal would bring nothing sooner.
bool is_worth_sealing_early(const index::SegmentIndex& last, const StreamConfig& config) {
  return config.regroup && !config.compact && last.summary().has_tags() && has_small_runs(last) &&
         data_bytes_of(last) >= kWorthSealingEarlyBytes;
}

Result<std::uint64_t> find_merge_start(const Snapshot& snapshot, const StreamConfig& config,
                                       std::int64_t now_age_ns, std::uint64_t floor_offset) {
  // Age retention frees a segment only once its newest record has expired.
  const std::int64_t oldest_age_ns =
      config.max_age ? AgeClock::difference_ns(now_age_ns, config.max_age->count() / 8)
                     : index::kEarliestNs;
  std::uint64_t start_offset = snapshot.state.segment_base;
  std::uint64_t total_bytes = 0;
  std::uint64_t largest_bytes = 0;
  std::optional<std::int64_t> skew_ns;
  for (const auto& segment :
       snapshot.sealed() | std::views::reverse | std::views::take(kMaxSegmentsMerged)) {
    if (segment->base_offset() < floor_offset) break;
    total_bytes += segment->files_bytes();
    largest_bytes = std::max(largest_bytes, segment->files_bytes());
    if (std::max(total_bytes, kMergeGrowth * largest_bytes) > segment_limit_bytes(config)) break;
    const std::optional<SegmentHeader> header = SLUICE_TRY(segment->header());
    if (!header || header->earlier_age_ns < oldest_age_ns ||
        header->clock_skew_ns != skew_ns.value_or(header->clock_skew_ns)) {
      break;
    }
    skew_ns = header->clock_skew_ns;
    if (total_bytes >= kMergeGrowth * largest_bytes) start_offset = segment->base_offset();
  }
  return start_offset;
}

}  // namespace sluice::engine
