#include "engine/read/look_up.h"

namespace sluice::engine {

Result<Slice> first_records(Replay& replay) {
  while (true) {
    Slice slice = SLUICE_TRY(replay.next());
    if (slice.caught_up() || !slice.empty() || slice.kind() == Slice::Kind::kDamaged) return slice;
  }
}

Result<std::optional<std::uint64_t>> find_start(const std::shared_ptr<StreamLog>& log,
                                                ReadPool& pool, const ReaderOptions& options) {
  const auto replay = SLUICE_TRY(Replay::start_own(log, pool, options));
  const Slice slice = SLUICE_TRY(first_records(*replay));
  if (slice.caught_up()) return std::nullopt;
  return slice.empty() ? slice.loss().first_offset : slice.begin()->offset();
}

}  // namespace sluice::engine
