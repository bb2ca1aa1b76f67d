#include "tests/support/edited_log.h"

#include <algorithm>
#include <map>
#include <utility>

namespace sluice::test {
namespace {

using Lanes = std::vector<std::vector<OwnedRecord>>;

// Each lane has its next record last.
std::vector<OwnedRecord> merge_lanes(Lanes lanes, bool is_backward, std::uint64_t count) {
  std::vector<OwnedRecord> merged;
  while (merged.size() < count) {
    std::vector<OwnedRecord>* next = nullptr;
    for (std::vector<OwnedRecord>& lane : lanes) {
      if (lane.empty()) continue;
      if (!next || (lane.back().time < next->back().time) != is_backward) next = &lane;
    }
    if (!next) break;
    merged.push_back(std::move(next->back()));
    next->pop_back();
  }
  return merged;
}

bool is_same_record(OwnedRecord found, const OwnedRecord& expected) {
  found.append_time = expected.append_time;
  return found == expected;
}

}  // namespace

void EditedLog::append(OwnedRecord record, std::optional<std::uint64_t> id) {
  record.offset = offsets.next++;
  if (id) ids.push_back({record.offset, *id});
  records.push_back(std::move(record));
}

void EditedLog::trim(std::uint64_t before_offset) {
  offsets.first = std::max(offsets.first, before_offset);
  std::erase_if(records, [&](const OwnedRecord& each) { return each.offset < before_offset; });
}

void EditedLog::truncate(std::uint64_t from_offset) {
  offsets.next = from_offset;
  std::erase_if(records, [&](const OwnedRecord& each) { return each.offset >= from_offset; });
  std::erase_if(ids, [&](const Id& each) { return each.offset >= from_offset; });
}

std::uint64_t EditedLog::erase(const RecordTest& matches) {
  const auto count = static_cast<std::uint64_t>(std::ranges::count_if(records, matches));
  std::map<std::string, bool> newest_matches;
  for (const OwnedRecord& record : records) newest_matches[*record.key] = matches(record);
  std::erase_if(records, [&](const OwnedRecord& record) {
    return matches(record) || (is_compacted && newest_matches[*record.key]);
  });
  return count;
}

std::optional<std::uint64_t> EditedLog::last_offset_of(const std::string& key) const {
  const auto last = std::ranges::find(records.rbegin(), records.rend(), key, &OwnedRecord::key);
  return last == records.rend() ? std::nullopt : std::optional(last->offset);
}

std::optional<std::uint64_t> EditedLog::last_id() const {
  return ids.empty() ? std::nullopt : std::optional(ids.back().id);
}

bool EditedLog::allows(std::span<const OwnedRecord> found,
                       const std::set<std::uint64_t>& going) const {
  std::map<std::string, bool> has_newest;  // Of the keys that have a later record.
  auto actual = found.rbegin();
  for (auto record = records.end(); record != records.begin();) {
    --record;
    const bool is_there = actual != found.rend() && is_same_record(*actual, *record);
    if (is_there) ++actual;
    const auto [newest, is_newest] = has_newest.emplace(*record->key, is_there);
    const bool is_superseded = is_compacted && !is_newest;
    if (is_there ? is_superseded && !newest->second
                 : !is_superseded && !going.contains(record->offset)) {
      return false;
    }
  }
  return actual == found.rend();
}

std::vector<OwnedRecord> merge_by_time(const std::vector<EditedLog>& logs,
                                       const ReaderOptions& options, const RecordTest& matches) {
  constexpr std::uint64_t kAll = UINT64_MAX;
  Lanes lanes(logs.size());
  for (const EditedLog& log : logs) {
    for (const OwnedRecord& record : log.records) {
      if (record.offset < options.to.value_or(kAll) && matches(record)) {
        lanes[record.partition].push_back(record);
      }
    }
  }
  std::vector<OwnedRecord> newest = merge_lanes(lanes, true, options.last.value_or(kAll));
  if (options.reverse) return newest;
  lanes.assign(logs.size(), {});
  for (OwnedRecord& record : newest) lanes[record.partition].push_back(std::move(record));
  return merge_lanes(lanes, false, kAll);
}

bool are_same(std::span<const OwnedRecord> found, std::span<const OwnedRecord> expected) {
  return std::ranges::equal(found, expected, is_same_record);
}

}  // namespace sluice::test
