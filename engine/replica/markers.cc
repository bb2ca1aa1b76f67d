#include "engine/replica/markers.h"

#include <algorithm>
#include <ranges>

namespace sluice::engine {
namespace {

constexpr std::size_t kMarkersKept = 1024;

}  // namespace

bool are_in_order(std::span<const LogPoint> markers) {
  const auto is_out_of_order = [](const LogPoint& earlier, const LogPoint& later) {
    return later.epoch <= earlier.epoch || later.offset < earlier.offset;
  };
  return !markers.empty() && std::ranges::adjacent_find(markers, is_out_of_order) == markers.end();
}

std::vector<LogPoint> markers_reached(std::span<const LogPoint> markers, std::uint64_t end_offset) {
  std::vector<LogPoint> reached(
      markers.begin(), std::ranges::upper_bound(markers, end_offset, {}, &LogPoint::offset));
  if (reached.empty()) reached.emplace_back();
  return reached;
}

std::vector<LogPoint> with_new_marker(const ReplicaState& log, std::uint32_t epoch) {
  std::vector<LogPoint> markers = log.markers;
  // An epoch without runs tells nothing that the one before it does not.
  while (markers.size() > 1 && markers.back().offset == log.flushed_offset) markers.pop_back();
  markers.push_back({epoch, log.flushed_offset});
  while (markers.size() > kMarkersKept && markers[1].offset < log.committed_offset) {
    markers.erase(markers.begin());
  }
  return markers;
}

std::uint64_t agreed_offset(const ReplicaState& log, std::span<const LogPoint> leaders) {
  std::uint64_t end_offset = log.flushed_offset;
  for (const LogPoint& own : log.markers | std::views::reverse) {
    const auto shared = std::ranges::find(leaders, own.epoch, &LogPoint::epoch);
    if (shared != leaders.end()) {
      return shared + 1 == leaders.end() ? end_offset : std::min(end_offset, shared[1].offset);
    }
    end_offset = own.offset;
  }
  // It lacks a committed marker, so the majority that has that has all it could still count for.
  return log.committed_offset;
}

}  // namespace sluice::engine
