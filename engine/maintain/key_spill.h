#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/key_map.h"
#include "engine/segment/segment_source.h"

namespace sluice::engine {

// Finds the superseded records where the keys are too many for one KeyMap. It deals the hashes into
// buckets in a file, maps one bucket at a time, and lists the offsets that have a newer one.
class KeySpill {
 public:
  // What the file takes at most, for each record.
  static constexpr std::uint64_t kBytesPerRecord = 32;

  // The file has no name, so nothing is left of it.
  static Result<KeySpill> start(const SegmentContext& context, std::uint64_t record_count,
                                std::size_t memory_bytes);

  // First this, for every record in offset order.
  Result<> note(KeyHash key, std::uint64_t offset);
  // Then this, until it returns false. Each call does one bucket.
  Result<bool> sort_out_next();
  // And then this, which is quickest for offsets that ascend.
  Result<bool> is_superseded(std::uint64_t offset);

  std::uint64_t io_bytes() const { return io_bytes_; }

 private:
  struct Entry {
    KeyHash key;
    std::uint64_t offset = 0;
  };
  // The file is never flushed, so only a checksum tells that it has kept what it was given.
  struct Block {
    io::ByteRange range;
    std::uint64_t checksum = 0;
  };
  // Items of one size, by ascending offset.
  struct List {
    std::vector<Block> blocks;
    std::string unwritten;
    std::uint64_t count = 0;
  };
  // The entries of a bucket whose hashes leave this remainder. A bucket begins as one piece.
  struct Piece {
    std::size_t bucket = 0;
    std::uint64_t divisor = 1;
    std::uint64_t remainder = 0;
  };
  struct Superseded {
    List offsets;
    std::size_t next_block = 0;
    std::string block;
    std::size_t used_bytes = 0;  // Of `block`.
  };

  KeySpill(std::shared_ptr<io::File> file, std::size_t bucket_count, std::size_t memory_bytes);

  Result<> add(List& list, std::string_view item, std::size_t block_bytes);
  Result<> write_out(List& list);
  Result<std::string> read(const Block& block);
  // Stops, and returns false, once `visit` does.
  template <typename Visit>
  Result<bool> for_each_entry(const Piece& piece, Visit visit);
  Result<> fill_window(std::uint64_t first_offset);

  std::shared_ptr<io::File> file_;
  std::uint64_t file_bytes_ = 0;
  std::uint64_t io_bytes_ = 0;
  std::size_t memory_bytes_;
  std::vector<List> buckets_;
  std::deque<Piece> unsorted_;
  std::vector<Superseded> superseded_;
  std::uint64_t window_offset_ = 0;
  std::vector<bool> window_;  // For the offsets from there on.
};

}  // namespace sluice::engine
