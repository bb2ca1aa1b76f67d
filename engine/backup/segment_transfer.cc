#include "engine/backup/segment_transfer.h"

#include <algorithm>

#include "engine/base/file_window.h"
#include "engine/partition/record_count.h"
#include "engine/segment/scanner.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kTransferStepBytes = std::size_t{1} << 20;
// An append elsewhere on the device waits for all that a flush has to write.
constexpr std::uint64_t kBytesBetweenFlushes = std::uint64_t{16} << 20;

}  // namespace

Result<> copy_bytes(io::Disk& disk, io::File& source, BadBlocks bad_blocks, const std::string& path,
                    std::uint64_t from_position, std::uint64_t end_position,
                    ProgressMeter& progress) {
  const auto copy = SLUICE_TRY(disk.open(path, io::Access::kCreate, io::Caching::kCached));
  SLUICE_TRY(copy->truncate(from_position));
  FileWindow window(source, std::min(end_position, SLUICE_TRY(source.size_bytes())), bad_blocks);
  for (std::uint64_t done_bytes = 0; from_position + done_bytes < end_position;) {
    const std::uint64_t position = from_position + done_bytes;
    const std::size_t size_bytes = std::min(kTransferStepBytes, end_position - position);
    const std::string_view bytes = SLUICE_TRY(window.view(position, size_bytes));
    SLUICE_TRY(copy->write(position, bytes));
    done_bytes += size_bytes;
    if (done_bytes % kBytesBetweenFlushes == 0) SLUICE_TRY(copy->sync());
    SLUICE_TRY(progress.add(size_bytes));
  }
  SLUICE_TRY(copy->truncate(io::align_up(end_position, io::kMinAlignmentBytes)));
  SLUICE_TRY(copy->sync());
  return {};
}

Result<Unreadable> count_unreadable(const SegmentFile& copy, index::Boundary from,
                                    OffsetRange wanted, index::SegmentIndex* index,
                                    ProgressMeter& progress) {
  std::uint64_t records = 0;
  std::uint64_t offset = std::max(from.offset, wanted.first);
  const auto lose_up_to = [&](std::uint64_t end_offset) {
    records += end_offset - std::min(offset, end_offset);
  };
  const auto take_run = [&](const index::Page& page) -> Result<> {
    const index::RunEntry& run = page.runs().front();
    lose_up_to(run.first_offset);
    offset = std::max(offset, run.end_offset());
    for (const index::ChunkEntry& chunk : page.chunks()) {
      if (chunk.lost()) records += SLUICE_TRY(count_in_chunk(copy, run, chunk, wanted.first));
    }
    if (index) index->append(page);
    return progress.add(0);
  };
  const ScanOutcome scan =
      SLUICE_TRY(scan_segment(copy, from, {wanted.next, wanted.next}, take_run));
  lose_up_to(wanted.next);
  return Unreadable{records, scan.stray_bytes};
}

}  // namespace sluice::engine
