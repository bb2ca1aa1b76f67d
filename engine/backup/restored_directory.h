#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/backup/manifest.h"
#include "engine/directory/stream_directory.h"

namespace sluice::engine {

// Of a partition that goes on from what was `saved`, in an epoch of its own.
PartitionState restored_state(PartitionState saved, Time now);

// A directory that is no stream until it is finished. Whoever comes next clears away what a
// failure leaves.
class RestoredDirectory {
 public:
  static Result<RestoredDirectory> claim(io::Runtime& runtime, const Layout& layout,
                                         const StoredConfig& stored,
                                         const LeaveArchive& leave_archive);

  // The partitions' files must be durable.
  Result<> finish(std::span<const PartitionState> states, const ClockAnchor& anchor,
                  std::span<const SavedFile> position_files) const;
  WriterLock take_lock() && { return std::move(lock_); }

 private:
  RestoredDirectory(io::Disk& disk, Layout layout, std::uint64_t stream_id, WriterLock lock)
      : disk_(disk), layout_(std::move(layout)), stream_id_(stream_id), lock_(std::move(lock)) {}

  io::Disk& disk_;
  Layout layout_;
  std::uint64_t stream_id_;
  WriterLock lock_;
};

}  // namespace sluice::engine
