#include "engine/format/grouper.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "engine/format/chunk_packer.h"
#include "io/prefetch.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kRecordsPrefetched = 8;
// Finer groups than these bounds are too small to line up with chunks, or to gain from a sort.
constexpr double kMaxGroupsPerChunk = 2;
constexpr std::size_t kMaxKeysPerRecord = 4;

}  // namespace

std::span<const Grouper::Group> Grouper::group(std::vector<RunRecord>& records,
                                               std::size_t total_bytes, std::size_t tag_count) {
  groups_.assign(
      1, {static_cast<std::uint32_t>(records.size()), static_cast<std::uint32_t>(total_bytes)});
  if (total_bytes <= kChunkPayloadBytes || tag_count == 0) return groups_;
  const std::size_t level_count = std::min(tag_count, kMaxLevels);
  const double chunk_count = static_cast<double>(total_bytes) / kChunkPayloadBytes;
  number_values(records, level_count);
  choose_order(level_count, static_cast<double>(records.size()), chunk_count);

  // A record's key has a digit for each level.
  keys_.assign(records.size(), 0);
  std::size_t key_count = 1;
  const auto add_digit = [&](const Level& level) {
    const auto values = static_cast<std::uint32_t>(level.values());
    std::ranges::transform(
        keys_, level.value_of, keys_.begin(),
        [values](std::uint32_t key, std::uint32_t value) { return key * values + value; });
    key_count *= values;
  };
  auto level = order_.begin();
  do {
    add_digit(**level++);
  } while (level != order_.end() &&
           static_cast<double>(key_count * (*level)->values()) <= kMaxGroupsPerChunk * chunk_count);

  groups_.assign(key_count, {});
  for (std::size_t number = 0; number < records.size(); ++number) {
    ++groups_[keys_[number]].end;
    groups_[keys_[number]].size_bytes += records[number].size_bytes;
  }
  std::uint32_t before = 0;
  for (Group& group : groups_) before = group.end += before;

  for (; level != order_.end(); ++level) {
    if (key_count * (*level)->values() <= kMaxKeysPerRecord * records.size()) add_digit(**level);
  }
  if (!std::ranges::is_sorted(keys_)) sort_by_keys(records, key_count);
  return groups_;
}

void Grouper::number_values(std::span<const RunRecord> records, std::size_t level_count) {
  for (Level& level : std::span(levels_).first(level_count)) {
    level.numbering.clear();
    level.value_of.resize(records.size());
  }
  for (std::size_t number = 0; number < records.size(); ++number) {
    levels_[0].value_of[number] = levels_[0].numbering.number(records[number].first_tag);
  }
  if (level_count == 1) return;

  TagBuffer buffer;
  for (std::size_t number = 0; number < records.size(); ++number) {
    if (number + kRecordsPrefetched < records.size()) {
      io::prefetch_to_read(records[number + kRecordsPrefetched].stored, 128);
    }
    const auto tags = StoredRecord(records[number].stored).tags(buffer);
    for (std::size_t place = 1; place < level_count; ++place) {
      levels_[place].value_of[number] = levels_[place].numbering.number(
          place < tags.size() ? filter::hash_tag(tags[place]) : filter::TagHash{});
    }
  }
}

// The first level leads, since its producer put it first. The others follow by what sorting saves:
// most for a level that has many values, and yet each of them in most chunks. They go ahead of a
// first level with so many values that it would leave them nothing, if that costs it little.
void Grouper::choose_order(std::size_t level_count, double record_count, double chunk_count) {
  const auto values_of = [](const Level* level) { return static_cast<double>(level->values()); };
  const auto unsorted_share = [&](const Level* level) {
    return 1 - std::pow(1 - 1 / values_of(level), record_count / chunk_count);
  };
  order_.clear();
  for (const Level& level : std::span(levels_).first(level_count).subspan(1)) {
    if (level.values() > 1) order_.push_back(&level);
  }
  std::ranges::stable_sort(order_, std::greater(), [&](const Level* level) {
    return unsorted_share(level) * std::log(values_of(level));
  });

  const Level* const first = levels_.data();
  // Of the run's chunks, for one of its values, behind so many groups.
  const auto share_behind = [&](double groups) {
    return std::min(unsorted_share(first), 1 / values_of(first) + groups / chunk_count);
  };
  const double allowed_share = std::min(3 * share_behind(1), share_behind(1) + 0.03);
  auto place = order_.begin();
  double groups = 1;
  for (auto level = place; level != order_.end() && 4 * values_of(first) > chunk_count; ++level) {
    if (share_behind(groups * values_of(*level)) > allowed_share) continue;
    groups *= values_of(*level);
    std::rotate(place++, level, std::next(level));
  }
  order_.insert(place, first);
}

void Grouper::sort_by_keys(std::vector<RunRecord>& records, std::size_t key_count) {
  places_.assign(key_count, 0);
  for (const std::uint32_t key : keys_) ++places_[key];
  std::exclusive_scan(places_.begin(), places_.end(), places_.begin(), 0U);
  sorted_.resize(records.size());
  for (std::size_t number = 0; number < records.size(); ++number) {
    sorted_[places_[keys_[number]]++] = records[number];
  }
  records.swap(sorted_);
}

}  // namespace sluice::engine
