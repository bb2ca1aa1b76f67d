// Reading a partition's runs for another replica. All of it blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "engine/partition/partition_log.h"
#include "sluice/replica.h"

namespace sluice::engine {

// Runs as they are stored, but for one that begins or ends outside `offsets`. They are flushed,
// and need not be committed. Fails with kNotFound if the first is trimmed, and with kDamaged.
Result<Parcel> read_parcel(PartitionLog& log, const Snapshot& snapshot, OffsetRange offsets,
                           std::size_t max_bytes);

// As ParcelReader. It remembers what its bases have told the receiver.
class ParcelSource {
 public:
  explicit ParcelSource(std::shared_ptr<PartitionLog> log) : log_(std::move(log)) {}

  Result<Parcel> read(OffsetRange offsets, std::size_t max_bytes);

 private:
  // Empty unless the runs from `offset` on would leave the receiver short of something.
  Result<std::optional<Parcel>> make_base(const PartitionState& state, std::uint64_t offset);

  std::shared_ptr<PartitionLog> log_;
  // The receiver has the marks of all records before this.
  std::uint64_t marks_end_offset_ = 0;
  // It has started anew since the tombstones of this epoch were dropped.
  std::optional<std::uint32_t> deletions_epoch_;
};

}  // namespace sluice::engine
