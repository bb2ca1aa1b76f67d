#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "io/runtime.h"

namespace sluice::engine {

// The part of a segment's file that lies ahead of its runs. Writes that extend a file take turns in
// the kernel, so it is allocated first, in steps that grow with what the partition has been given.
// Threads: as its ActiveSegment.
class SegmentSpace {
 public:
  // The file has this size now. `sharers` partitions draw on the same free space.
  SegmentSpace(std::uint64_t file_bytes, std::uint32_t sharers)
      : sharers_(sharers),
        asked_bytes_(file_bytes),
        granted_bytes_(std::make_shared<std::atomic<std::uint64_t>>(file_bytes)) {}

  // The file is no larger than this, or than its runs make it.
  std::uint64_t asked_bytes() const { return asked_bytes_; }

  // The step that allocates more, if it is time to. It blocks, and may run beside writes.
  // `used_bytes` are those up to the end of the last run.
  std::optional<io::Task> claim(io::Disk& disk, const std::shared_ptr<io::File>& file,
                                std::uint64_t used_bytes, std::uint64_t limit_bytes,
                                std::uint64_t dispatched_bytes);
  // The allocated blocks to fill with zeros, if the runs are nearing the end of those that were.
  std::optional<io::ByteRange> claim_zeros(const io::File& file, std::uint64_t used_bytes,
                                           std::uint64_t max_bytes);

 private:
  std::uint32_t sharers_;
  std::uint64_t asked_bytes_;
  std::shared_ptr<std::atomic<std::uint64_t>> granted_bytes_;
  std::uint64_t zeroed_bytes_ = 0;
};

}  // namespace sluice::engine
