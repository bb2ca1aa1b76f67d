#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/archive/catalog.h"
#include "engine/partition/partition_log.h"
#include "engine/remote/stub.h"

namespace sluice::engine {

// One partition's stubs, and the changes to its files that the archive makes. Nothing else makes a
// stub or evicts a log, so it reads them only once.
// Threads: one caller at a time.
class Holdings {
 public:
  explicit Holdings(PartitionLog& log) : log_(log) {}

  // Takes a new snapshot, which the calls down to describe() go by. True if it has lost segments.
  Result<bool> refresh(std::uint64_t catalog_end_offset);

  std::uint64_t extend_digest(std::uint64_t digest) const;
  // The first sealed segment that is not archived, if it lies before `ready_offset` or before one
  // that is.
  std::shared_ptr<Segment> next_to_upload(std::uint64_t ready_offset) const;
  std::uint64_t end_offset_of(const Segment& segment) const;
  // If so, a catalog would stop short of segments that are archived, or of records that the last
  // one had and a truncation or an erasure has only rewritten.
  bool has_hole() const;
  // Those records lie before this.
  std::uint64_t owed_offset() const { return owed_offset_; }
  // Fails if files have been lost, whose objects would be taken for garbage.
  Result<> check_whole() const;
  void note_all_in_catalog();
  Result<std::shared_ptr<Segment>> next_to_evict(const StreamConfig& config) const;
  // Empty if the partition has been truncated meanwhile.
  Result<std::optional<CatalogPartition>> describe();

  // False if its segment has gone meanwhile.
  Result<bool> record(const Stub& stub);
  // False, and it stays, if its object is not as it should be.
  Result<bool> evict(const Bucket& bucket, Segment& segment);
  // Has the segments that are still on the disk uploaded again. Returns the offset after them.
  Result<std::uint64_t> drop_stubs_of_local();
  Result<> drop_stub(const SegmentName& name);
  bool has_evicted() const;

  // The token of each stub that is on the disk, or that a power cut could bring back. It is empty
  // where it is not known.
  Result<std::map<SegmentName, std::optional<std::uint64_t>>> durable_tokens() const;

 private:
  struct Held {
    CatalogSegment listed;
    bool is_local = true;
    bool is_in_catalog = false;
  };

  Result<> load();
  void hold(const Stub& stub, bool is_local);
  Result<bool> is_current(const SegmentName& name) const;
  Result<> tell_observers() const;
  // How many of the first segments are all archived.
  std::size_t archived_in_a_row() const;
  std::uint64_t archived_end_offset() const;
  Result<> bring_marks_to(std::uint64_t offset);

  PartitionLog& log_;
  bool is_loaded_ = false;
  Snapshot snapshot_;
  std::uint64_t owed_offset_ = 0;
  std::map<SegmentName, Held> held_;
  std::optional<TableCheckpoint> marks_;
  std::uint32_t marks_epoch_ = 0;
};

}  // namespace sluice::engine
