#include "engine/stream/key_searcher.h"

#include "engine/read/look_up.h"

namespace sluice::engine {
namespace {

// Each search also reads so much more of the log, so that searches die out once the keys all fit.
constexpr std::uint64_t kOlderBytesInOneSearch = std::uint64_t{4} << 20;

Result<> list_older_keys(Replay& replay, KeySearch& search) {
  for (std::uint64_t bytes = 0; bytes < kOlderBytesInOneSearch;) {
    const Slice slice = SLUICE_TRY(replay.next());
    if (slice.caught_up()) {
      search.older_from_offset = 0;
      break;
    }
    for (const RecordView& record : slice) {
      if (const auto key = record.key())
        search.older.emplace_back(search.hash_key(*key), record.offset());
      search.older_from_offset = record.offset();
      bytes += sizeof record + record.body().size();
    }
  }
  return {};
}

}  // namespace

void search_keys(const std::shared_ptr<StreamLog>& log, ReadPool& pool, std::uint32_t partition,
                 KeySearch& search) noexcept {
  for (auto& [key, answer] : search.answers) {
    answer = without_exceptions([&]() -> Result<std::optional<std::uint64_t>> {
      // Without its type's name, g++ 12 destroys the filter twice if what follows throws.
      const auto replay = SLUICE_TRY(Replay::start_own(
          log, pool,
          {.filter = Filter{.keys = {key}}, .partitions = {partition}, .reverse = true}));
      const Slice slice = SLUICE_TRY(first_records(*replay));
      return slice.empty() ? std::nullopt : std::optional(slice.begin()->offset());
    });
  }
  if (!search.older_from_offset) return;
  // A failure only ends the list early.
  std::ignore = without_exceptions([&]() -> Result<> {
    const auto replay = SLUICE_TRY(Replay::start_own(
        log, pool, {.partitions = {partition}, .to = search.older_from_offset, .reverse = true}));
    return list_older_keys(*replay, search);
  });
}

}  // namespace sluice::engine
