#include "engine/directory/age_clock.h"

#include <algorithm>

#include "engine/base/errors.h"
#include "index/entries.h"

namespace sluice::engine {
namespace {

// What the clock shows at `now`, the first look after a reboot.
std::int64_t age_after_reboot_ns(const ClockAnchor& last, const ClockAnchor& now) {
  const std::int64_t back_ns = AgeClock::difference_ns(last.wall_ns, now.wall_ns);
  const std::int64_t age_ns =
      AgeClock::difference_ns(last.age_ns, std::min<std::int64_t>(back_ns, 0));
  // If the wall clock was behind and has caught up, that is not time that passed.
  return now.wall_ns >= last.age_ns ? std::min(age_ns, now.wall_ns) : age_ns;
}

}  // namespace

bool AgeClock::Reading::has_stepped_from(std::int64_t earlier_skew_ns) const {
  const std::int64_t step_ns = difference_ns(skew_ns(), earlier_skew_ns);
  return step_ns > kStepNs || step_ns < -kStepNs;
}

std::int64_t AgeClock::difference_ns(std::int64_t from_ns, std::int64_t amount_ns) {
  std::int64_t result_ns = 0;
  if (!__builtin_sub_overflow(from_ns, amount_ns, &result_ns)) return result_ns;
  return amount_ns > 0 ? index::kEarliestNs : index::kLatestNs;
}

ClockAnchor AgeClock::first_anchor(io::Runtime& runtime) {
  const io::Uptime uptime = runtime.uptime();
  const std::int64_t wall_ns = runtime.now().time_since_epoch().count();
  return {uptime.boot_id, uptime.elapsed.count(), wall_ns, wall_ns};
}

void AgeClock::resume(const StateFile::Header& header) {
  ClockAnchor anchor = first_anchor(runtime_);
  if (header.anchor && header.anchor->boot_id == anchor.boot_id) {
    anchor = *header.anchor;
    if (header.both_intact) anchored_skew_ns_ = difference_ns(anchor.wall_ns, anchor.age_ns);
  } else if (header.anchor) {
    anchor.age_ns = age_after_reboot_ns(*header.anchor, anchor);
  }
  uptime_less_age_ns_ = difference_ns(anchor.uptime_ns, anchor.age_ns);
}

AgeClock::Reading AgeClock::read() const {
  return {runtime_.now().time_since_epoch().count(),
          difference_ns(runtime_.uptime().elapsed.count(), uptime_less_age_ns_)};
}

Result<AgeClock::Reading> AgeClock::read_and_anchor() {
  const std::scoped_lock lock(mutex_);
  ClockAnchor anchor = first_anchor(runtime_);
  anchor.age_ns = difference_ns(anchor.uptime_ns, uptime_less_age_ns_);
  const Reading now{anchor.wall_ns, anchor.age_ns};
  if (anchored_skew_ns_ && !now.has_stepped_from(*anchored_skew_ns_)) return now;
  anchored_skew_ns_.reset();
  SLUICE_TRY(state_.write_header(anchor));
  SLUICE_TRY(state_.sync());
  anchored_skew_ns_ = now.skew_ns();
  return now;
}

}  // namespace sluice::engine
