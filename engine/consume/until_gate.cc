#include "engine/consume/until_gate.h"

#include <algorithm>

namespace sluice::engine {
namespace {

// Each release reads a chunk again, so they are not made record by record.
constexpr auto kShortestHold = std::chrono::milliseconds(100);
constexpr auto kLongestHold = std::chrono::hours(1);
// A record that is dated further ahead than clocks differ is probably misdated.
constexpr auto kClockTolerance = std::chrono::minutes(1);

Time saturating_sum(Time time, std::chrono::nanoseconds later) {
  return std::min(time, Time::max() - later) + later;
}

}  // namespace

UntilGate::UntilGate(StreamContext& source, const ReaderOptions& reading,
                     const std::optional<std::string>& filter_label, UntilMoves moves)
    : source_(source),
      first_until_(filter_label && moves != UntilMoves::kNever ? reading.filter.until
                                                               : std::nullopt),
      advances_(moves == UntilMoves::kWithTheClock && reading.follow) {}

Filter UntilGate::remainder_of(Filter filter) const {
  if (first_until_) filter.until.reset();
  return filter;
}

std::optional<UntilGate::Stop> UntilGate::find_stop(const Slice& slice) {
  if (!first_until_) return std::nullopt;
  Time until = *first_until_;
  if (advances_) until = saturating_sum(until, std::chrono::steady_clock::now() - started_);
  const auto too_new =
      std::ranges::find_if(slice, [&](const RecordView& each) { return each.time() >= until; });
  if (too_new == slice.end()) return std::nullopt;

  if (too_new->time() > source_.runtime.now() + kClockTolerance &&
      reported_partitions_.insert(slice.partition()).second) {
    source_.notices.add("partition " + std::to_string(slice.partition()) + " waits at offset " +
                        std::to_string(too_new->offset()) + ", whose time is in the future");
  }
  Stop stop{.records_before = static_cast<std::size_t>(too_new - slice.begin())};
  if (advances_) {
    const Time due = std::clamp(too_new->time(), saturating_sum(until, kShortestHold),
                                saturating_sum(until, kLongestHold));
    stop.until = io::deadline_after(due - until);
  }
  return stop;
}

}  // namespace sluice::engine
