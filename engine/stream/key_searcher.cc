#include "engine/stream/key_searcher.h"

#include "engine/maintain/archive_policy.h"
#include "engine/read/look_up.h"

namespace sluice::engine {
namespace {

// Each search also reads so much more of the log, so that searches die out once the keys all fit.
constexpr std::uint64_t kOlderBytesInOneSearch = std::uint64_t{4} << 20;

// It leaves out the archive, which ends at `from_offset`.
Result<> list_older_keys(Replay& replay, std::uint64_t from_offset, KeySearch& search) {
  for (std::uint64_t bytes = 0; bytes < kOlderBytesInOneSearch;) {
    const Slice slice = SLUICE_TRY(replay.next());
    if (slice.caught_up()) {
      search.older_from_offset = from_offset;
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
  const Error* outage = nullptr;  // Each further key would wait as long for it.
  for (auto& [key, answer] : search.answers) {
    if (outage != nullptr) {
      answer = std::unexpected(io::sure_copy(*outage));
      continue;
    }
    answer = without_exceptions([&]() -> Result<std::optional<std::uint64_t>> {
      // Without its type's name, g++ 12 destroys the filter twice if what follows throws.
      const auto replay = SLUICE_TRY(Replay::start_own(
          log, pool,
          {.filter = Filter{.keys = {key}}, .partitions = {partition}, .reverse = true}));
      const Slice slice = SLUICE_TRY(first_records(*replay));
      return slice.empty() ? std::nullopt : std::optional(slice.begin()->offset());
    });
    if (!answer && answer.error().code == ErrorCode::kUnavailable) outage = &answer.error();
  }
  if (!search.older_from_offset || outage != nullptr) return;
  // A failure only ends the list early.
  std::ignore = without_exceptions([&]() -> Result<> {
    const Snapshot snapshot = SLUICE_TRY(log->partitions()[partition]->snapshot());
    const std::uint64_t local_offset = first_local_offset(snapshot);
    const std::uint64_t from_offset = local_offset > snapshot.state.first_offset ? local_offset : 0;
    if (*search.older_from_offset <= from_offset) return {};
    const auto replay = SLUICE_TRY(
        Replay::start_own(log, pool,
                          {.from = from_offset == 0 ? From::first() : From::offset(from_offset),
                           .partitions = {partition},
                           .to = search.older_from_offset,
                           .reverse = true}));
    return list_older_keys(*replay, from_offset, search);
  });
}

}  // namespace sluice::engine
