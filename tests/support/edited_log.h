// What a partition should hold after appends, trims, truncations and erasures.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tests/support/records.h"

namespace sluice::test {

using RecordTest = std::function<bool(const OwnedRecord&)>;

struct EditedLog {
  struct Id {
    std::uint64_t offset = 0;
    std::uint64_t id = 0;
  };

  void append(OwnedRecord record, std::optional<std::uint64_t> id);
  void trim(std::uint64_t before_offset);
  void truncate(std::uint64_t from_offset);
  // Returns how many passed the test.
  std::uint64_t erase(const RecordTest& matches);

  std::optional<std::uint64_t> last_offset_of(const std::string& key) const;
  std::optional<std::uint64_t> last_id() const;

  // Whether a partition may have come to these records. Those in `going` may be missing, and so may
  // those that compaction can have dropped.
  bool allows(std::span<const OwnedRecord> found, const std::set<std::uint64_t>& going = {}) const;

  bool is_compacted = false;
  OffsetRange offsets;
  std::vector<OwnedRecord> records;  // Without their append times.
  std::vector<Id> ids;               // Of the one named producer.
};

// What a reader with these options gives. Its `from` is left out, and `matches` is its filter.
std::vector<OwnedRecord> merge_by_time(const std::vector<EditedLog>& logs,
                                       const ReaderOptions& options, const RecordTest& matches);

// But for their append times.
bool are_same(std::span<const OwnedRecord> found, std::span<const OwnedRecord> expected);

}  // namespace sluice::test
