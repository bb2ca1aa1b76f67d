#include "engine/maintain/matches.h"

namespace sluice::engine {

Result<Matches> Matches::start(std::shared_ptr<StreamLog> log, ReadPool& pool,
                               std::uint32_t partition, const Filter& filter, OffsetRange range) {
  return Matches(SLUICE_TRY(Replay::start_own(std::move(log), pool,
                                              {.from = From::offset(range.first),
                                               .filter = filter,
                                               .partitions = {partition},
                                               .to = range.next})));
}

Result<bool> Matches::has(std::uint64_t offset) {
  return SLUICE_TRY(come_to(offset)) && rest_.front().offset() == offset;
}

Result<bool> Matches::come_to(std::uint64_t offset) {
  while (!is_at_end_) {
    while (!rest_.empty() && rest_.front().offset() < offset) rest_ = rest_.subspan(1);
    if (!rest_.empty()) return true;
    slice_ = SLUICE_TRY(replay_->next());
    rest_ = slice_.records();
    is_at_end_ = slice_.caught_up();
  }
  return false;
}

}  // namespace sluice::engine
