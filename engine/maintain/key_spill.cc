#include "engine/maintain/key_spill.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "io/support/bytes.h"

namespace sluice::engine {
namespace {

// So that a bucket's map stays in the CPU's cache.
constexpr std::uint64_t kRecordsPerBucket = 100'000;
constexpr std::size_t kMinBuckets = 16;
constexpr std::size_t kEntryBlockBytes = std::size_t{24} << 10;
constexpr std::size_t kOffsetBlockBytes = std::size_t{8} << 10;
constexpr std::size_t kWindowOffsets = std::size_t{1} << 18;

}  // namespace

Result<KeySpill> KeySpill::start(const SegmentContext& context, std::uint64_t record_count,
                                 std::size_t memory_bytes) {
  io::Disk& disk = context.stream->disk;
  const std::string path = context.path(Layout::kSpilledKeys);
  auto file = SLUICE_TRY(disk.open(path, io::Access::kReplace, io::Caching::kCached));
  SLUICE_TRY(disk.remove(path));
  const std::uint64_t bucket_count = std::min<std::uint64_t>(record_count / kRecordsPerBucket,
                                                             memory_bytes / kEntryBlockBytes / 2);
  return KeySpill(std::move(file), std::max<std::size_t>(bucket_count, kMinBuckets), memory_bytes);
}

KeySpill::KeySpill(std::shared_ptr<io::File> file, std::size_t bucket_count,
                   std::size_t memory_bytes)
    : file_(std::move(file)), memory_bytes_(memory_bytes), buckets_(bucket_count) {
  for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) unsorted_.push_back({bucket});
}

Result<> KeySpill::note(KeyHash key, std::uint64_t offset) {
  return add(buckets_[key.high % buckets_.size()], io::bytes_of(Entry{key, offset}),
             kEntryBlockBytes);
}

Result<> KeySpill::add(List& list, std::string_view item, std::size_t block_bytes) {
  list.unwritten += item;
  ++list.count;
  return list.unwritten.size() >= block_bytes ? write_out(list) : Result<>();
}

Result<> KeySpill::write_out(List& list) {
  if (list.unwritten.empty()) return {};
  SLUICE_TRY(file_->write(file_bytes_, list.unwritten));
  list.blocks.push_back({{file_bytes_, list.unwritten.size()}, io::checksum(list.unwritten, 0)});
  file_bytes_ += list.unwritten.size();
  io_bytes_ += list.unwritten.size();
  list.unwritten.clear();
  return {};
}

Result<std::string> KeySpill::read(const Block& block) {
  std::string bytes = SLUICE_TRY(file_->read_string(block.range.position, block.range.size_bytes));
  io_bytes_ += bytes.size();
  if (io::checksum(bytes, 0) == block.checksum) return bytes;
  return fail(ErrorCode::kIo, file_->path() + " did not keep what a compaction wrote to it");
}

template <typename Visit>
Result<bool> KeySpill::for_each_entry(const Piece& piece, Visit visit) {
  for (const Block& block : buckets_[piece.bucket].blocks) {
    const std::string bytes = SLUICE_TRY(read(block));
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Entry)) {
      const auto entry = io::load<Entry>(&bytes[at]);
      // The divisor is a power of two. The map goes by the lowest bits.
      if ((std::byteswap(entry.key.low) & (piece.divisor - 1)) != piece.remainder) continue;
      if (!SLUICE_TRY(visit(entry))) return false;
    }
  }
  return true;
}

Result<bool> KeySpill::sort_out_next() {
  for (List& bucket : buckets_) {
    SLUICE_TRY(write_out(bucket));
    bucket.unwritten.shrink_to_fit();
  }
  const Piece piece = unsorted_.front();
  unsorted_.pop_front();
  KeyMap newest(buckets_[piece.bucket].count, memory_bytes_);
  const auto map = [&](const Entry& entry) -> Result<bool> {
    return newest.note(entry.key, entry.offset);
  };
  if (!SLUICE_TRY(for_each_entry(piece, map))) {
    unsorted_.push_back({piece.bucket, 2 * piece.divisor, piece.remainder});
    unsorted_.push_back({piece.bucket, 2 * piece.divisor, piece.remainder + piece.divisor});
    return true;
  }
  List offsets;
  const auto list_if_superseded = [&](const Entry& entry) -> Result<bool> {
    if (newest.has_newer(entry.key, entry.offset)) {
      SLUICE_TRY(add(offsets, io::bytes_of(entry.offset), kOffsetBlockBytes));
    }
    return true;
  };
  SLUICE_TRY(for_each_entry(piece, list_if_superseded));
  SLUICE_TRY(write_out(offsets));
  if (offsets.count > 0) superseded_.push_back({{.blocks = std::move(offsets.blocks)}});
  return !unsorted_.empty();
}

Result<bool> KeySpill::is_superseded(std::uint64_t offset) {
  if (offset < window_offset_ || offset - window_offset_ >= window_.size()) {
    SLUICE_TRY(fill_window(offset));
  }
  return static_cast<bool>(window_[offset - window_offset_]);
}

Result<> KeySpill::fill_window(std::uint64_t first_offset) {
  const bool goes_back = first_offset < window_offset_;
  window_offset_ = first_offset;
  window_.assign(kWindowOffsets, false);
  for (Superseded& list : superseded_) {
    if (goes_back) list = {std::move(list.offsets)};
    for (;; list.used_bytes += sizeof(std::uint64_t)) {
      if (list.used_bytes == list.block.size()) {
        if (list.next_block == list.offsets.blocks.size()) break;
        list.block = SLUICE_TRY(read(list.offsets.blocks[list.next_block++]));
        list.used_bytes = 0;
      }
      const auto offset = io::load<std::uint64_t>(&list.block[list.used_bytes]);
      if (offset < first_offset) continue;
      if (offset - first_offset >= kWindowOffsets) break;
      window_[offset - first_offset] = true;
    }
  }
  return {};
}

}  // namespace sluice::engine
