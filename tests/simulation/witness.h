#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "tests/simulation/schedule.h"
#include "tests/support/records.h"

namespace sluice::test {

// A consumer that outlives every crash. What it has seen must always be the stream's history.
class Witness {
 public:
  explicit Witness(const StreamConfig& config) : config_(config), partitions_(config.partitions) {}

  void attach(const Stream& stream);
  void detach() { reader_.reset(); }

  // False at the end, or on a failure of the disk.
  bool read_one(Coverage& coverage);

  // It has read to the end of a stream that has `records`. Until a writer has `recovered`, it is
  // not told of those that a power cut took back.
  void check(const std::vector<OwnedRecord>& records, const StreamInfo& info, bool recovered) const;

  // Until the writer has recovered from a failed flush, what that took back reads as damage.
  bool lenient = false;

 private:
  struct Partition {
    std::map<std::uint64_t, OwnedRecord> seen;
    std::optional<Position> position;
    std::uint64_t expired_before = 0;
    std::uint64_t deletions_missed_before = 0;
  };

  // A trim or a compaction that a crash cut short is undone, after the witness has seen its effect.
  bool may_have_missed(const OwnedRecord& record, const std::vector<OwnedRecord>& records) const;

  // A key that the witness takes to be live is in the stream, unless it was told otherwise.
  void check_deletions(const std::vector<OwnedRecord>& records, const PartitionInfo& info) const;

  const StreamConfig& config_;
  std::optional<Reader> reader_;
  std::vector<Partition> partitions_;
};

}  // namespace sluice::test
