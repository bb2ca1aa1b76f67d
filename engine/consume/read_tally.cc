#include "engine/consume/read_tally.h"

#include <algorithm>
#include <utility>

namespace sluice::engine {
namespace {

ReaderStats sum_of(ReaderStats total, const ReaderStats& more) noexcept {
  for (const auto count :
       {&ReaderStats::chunks, &ReaderStats::chunks_read, &ReaderStats::bloom_false_positives,
        &ReaderStats::bytes_read, &ReaderStats::records_matched, &ReaderStats::non_json_bodies,
        &ReaderStats::remote_requests, &ReaderStats::remote_bytes}) {
    total.*count += more.*count;
  }
  return total;
}

// A doubt stands only if every reader that read something has it.
void keep_shared(std::vector<std::string>& latest, const std::vector<std::string>& earlier) {
  std::erase_if(latest,
                [&](const std::string& each) { return std::ranges::count(earlier, each) == 0; });
}

}  // namespace

void ReadTally::retire(const Reader& reader) {
  stats_ = sum_of(stats_, reader.stats());
  if (reader.stats().chunks_read == 0) return;
  Doubts latest{reader.unmatched_names(), reader.type_hints()};
  if (doubts_) {
    keep_shared(latest.unmatched_names, doubts_->unmatched_names);
    keep_shared(latest.type_hints, doubts_->type_hints);
  }
  doubts_ = std::move(latest);
}

ReaderStats ReadTally::stats(const std::optional<Reader>& present) const noexcept {
  return present ? sum_of(stats_, present->stats()) : stats_;
}

Doubts ReadTally::doubts(const std::optional<Reader>& present) const {
  ReadTally all = *this;
  if (present) all.retire(*present);
  return all.doubts_.value_or(Doubts());
}

}  // namespace sluice::engine
