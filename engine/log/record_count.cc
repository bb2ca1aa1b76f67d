#include "engine/log/record_count.h"

#include <algorithm>

namespace sluice::engine {

Result<std::uint64_t> count_records(PartitionLog& log, std::uint64_t from_offset) {
  const PartitionState state = SLUICE_TRY(log.state(PartitionLog::Look::kNow));
  return state.confirmed_offset -
         std::clamp(from_offset, state.first_offset, state.confirmed_offset);
}

}  // namespace sluice::engine
