#include "cli/resuming.h"

#include <algorithm>

#include "common/quantities.h"
#include "common/text.h"
#include "sluice/positions.h"

namespace sluice::cli {

bool is_relative(const std::optional<std::string>& time) { return time && parse_duration(*time); }

UntilMoves until_moves(const FilterOptions& filter) {
  return is_relative(filter.until) ? UntilMoves::kWithTheClock : UntilMoves::kNever;
}

Outcome<> check_not_past_the_end(const Stream& stream, From from,
                                 std::span<const std::uint32_t> partitions) {
  const std::uint32_t count = stream.config().partitions;
  for (std::uint32_t partition = 0; partition < count; ++partition) {
    if (!partitions.empty() && std::ranges::count(partitions, partition) == 0) continue;
    const Position start = SLUICE_TRY(find_position(stream, partition, from));
    const Position end = SLUICE_TRY(find_position(stream, partition, From::next()));
    if (start.offset <= end.offset) continue;
    return wrong_call(
        "partition {} ends at offset {}, so a start at {} would skip its next {}; give a lower "
        "offset or next{}",
        partition, end.offset, start.offset, counted(start.offset - end.offset, "record"),
        count > 1 ? ", or pick a --partition" : "");
  }
  return {};
}

}  // namespace sluice::cli
