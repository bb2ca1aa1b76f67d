#include "engine/write/segment_space.h"

#include <algorithm>

#include "io/support/bytes.h"

namespace sluice::engine {
namespace {

constexpr std::uint64_t kMinPreallocationBytes = std::uint64_t{64} << 10;
// Each step has to wait for the writes in flight, and holds up the next.
constexpr std::uint64_t kMaxPreallocationBytes = std::uint64_t{256} << 20;
// All the partitions together set aside at most this fraction of what is free, so the space that
// they hold dwindles as the disk fills.
constexpr std::uint64_t kFreeSpaceDivisor = 16;

}  // namespace

std::optional<io::Task> SegmentSpace::claim(io::Disk& disk, const std::shared_ptr<io::File>& file,
                                            std::uint64_t used_bytes, std::uint64_t limit_bytes,
                                            std::uint64_t dispatched_bytes) {
  const std::uint64_t step_bytes = std::min(2 * dispatched_bytes, kMaxPreallocationBytes);
  if (step_bytes < kMinPreallocationBytes || used_bytes + step_bytes / 2 < asked_bytes_) {
    return std::nullopt;
  }
  // From the end of the data, since the last step may have got less than it asked for.
  const std::uint64_t from = io::align_up(used_bytes, file->alignment_bytes());
  const std::uint64_t to =
      io::align_up(std::min(from + step_bytes, limit_bytes), file->alignment_bytes());
  if (to <= std::max(from, asked_bytes_)) return std::nullopt;
  asked_bytes_ = to;
  return [&disk, file, from, to, sharers = sharers_, granted_bytes = granted_bytes_] {
    const std::uint64_t spare_bytes =
        disk.free_bytes(file->path()).value_or(0) / kFreeSpaceDivisor / sharers;
    const std::uint64_t size_bytes =
        io::align_down(std::min(to - from, spare_bytes), file->alignment_bytes());
    // Without it, writes extend the file themselves, which is only slower.
    if (size_bytes > 0 && file->allocate({from, size_bytes})) *granted_bytes = from + size_bytes;
  };
}

std::optional<io::ByteRange> SegmentSpace::claim_zeros(const io::File& file,
                                                       std::uint64_t used_bytes,
                                                       std::uint64_t max_bytes) {
  const std::uint64_t from =
      std::max(zeroed_bytes_, io::align_up(used_bytes, file.alignment_bytes()));
  const std::uint64_t to =
      io::align_down(std::min(from + max_bytes, granted_bytes_->load()), file.alignment_bytes());
  if (!file.why_not_direct().empty() || from > used_bytes + kMinPreallocationBytes || to <= from) {
    return std::nullopt;
  }
  zeroed_bytes_ = to;
  return io::ByteRange{from, to - from};
}

}  // namespace sluice::engine
