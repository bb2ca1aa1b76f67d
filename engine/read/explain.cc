#include "engine/read/explain.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/read/filter_plan.h"
#include "engine/read/selected_page.h"

namespace sluice::engine {
namespace {

std::uint64_t count_wanted(const SelectedPage& selected, std::uint64_t from_offset) {
  std::uint64_t count = 0;
  std::size_t number = 0;
  for (const index::RunEntry& run : selected.page.runs()) {
    for (; number < run.chunks_end; ++number) {
      if (run.first_offset + selected.page.chunks()[number].last_delta >= from_offset) {
        count += selected.wanted[number];
      }
    }
  }
  return count;
}

Result<std::uint64_t> count_in_partition(const Snapshot& snapshot, index::Query& query) {
  std::uint64_t count = 0;
  SelectedPage selected;
  for (const auto& segment : snapshot.segments) {
    const auto open = SLUICE_TRY(segment->open());
    std::uint64_t offset = std::max(snapshot.state.first_offset, segment->base_offset());
    while (const auto found =
               open->index()->look_up(offset, {}, selected.page, query.pruner.key_terms())) {
      if (SLUICE_TRY(
              selected.select(*segment, *open, *found, query, SelectedPage::Need::kWantedChunks))) {
        count += count_wanted(selected, offset);
      }
      offset = found->summary.end.offset;
    }
  }
  return count;
}

// Also lists the partitions that it looked in.
Result<std::uint64_t> count_chunks_to_read(const StreamLog& log, FilterPlan& plan,
                                           std::vector<std::uint32_t>& partitions) {
  std::uint64_t total = 0;
  partitions.clear();
  for (const auto& partition : log.partitions()) {
    const PartitionState state = SLUICE_TRY(partition->state(PartitionLog::Look::kNow));
    if (!plan.admits_partition(partition->partition(), state)) continue;
    partitions.push_back(partition->partition());
    total += SLUICE_TRY(partition->with_snapshot(
        [&](const Snapshot& snapshot) { return count_in_partition(snapshot, plan.query); }));
  }
  return total;
}

std::vector<std::string> means_used(const FilterPlan& plan) {
  using Kind = index::Pruner::Kind;
  constexpr auto kNames = std::to_array<std::pair<Kind, std::string_view>>({
      {Kind::kTag, "tag"},
      {Kind::kUntagged, "tag"},
      {Kind::kFieldTag, "tag"},
      {Kind::kKey, "key"},
      {Kind::kTombstone, "key"},
      {Kind::kOffset, "offset"},
      {Kind::kTimeNs, "time"},
      {Kind::kAppendTimeNs, "time"},
      {Kind::kHeaderRange, "header range"},
  });
  std::vector<std::string> names;
  for (const auto& [kind, name] : kNames) {
    const bool used =
        plan.query.pruner.has_used(kind) || (kind == Kind::kKey && plan.key_partitions);
    if (used && (names.empty() || names.back() != name)) names.emplace_back(name);
  }
  return names;
}

}  // namespace

Result<Explanation> explain_filter(const StreamLog& log, const Filter& filter) {
  const KeyRoutes& routes = log.context().key_routes;
  const std::vector<FilterPart> parts = SLUICE_TRY(parts_of(filter));
  Explanation explanation;
  for (const FilterPart& part : parts) {
    FilterPlan alone({part}, routes);
    const std::uint64_t count =
        SLUICE_TRY(count_chunks_to_read(log, alone, explanation.partitions));
    explanation.parts.push_back({part.text, means_used(alone), count});
  }
  FilterPlan none({}, routes);
  FilterPlan whole(parts, routes);
  explanation.chunks = SLUICE_TRY(count_chunks_to_read(log, none, explanation.partitions));
  explanation.chunks_to_read = SLUICE_TRY(count_chunks_to_read(log, whole, explanation.partitions));
  return explanation;
}

}  // namespace sluice::engine
