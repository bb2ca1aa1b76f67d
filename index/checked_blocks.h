// Bytes that are stored in small blocks with a checksum each, so that any part can be read alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/disk.h"

namespace sluice::index {

// What a block holds, after its checksum. Only the last may hold less.
inline constexpr std::size_t kBlockContentBytes = 1016;

constexpr std::uint64_t blocks_holding(std::uint64_t content_bytes) {
  return (content_bytes + kBlockContentBytes - 1) / kBlockContentBytes;
}

struct CheckedBlocks {
  std::uint64_t position = 0;  // In the file.
  std::uint64_t content_bytes = 0;
  std::uint64_t seed = 0;  // Of the first block. Each further one's is one more.

  std::uint64_t end_position() const {
    return position + content_bytes + blocks_holding(content_bytes) * sizeof(std::uint64_t);
  }
  // The blocks that follow these.
  CheckedBlocks next(std::uint64_t its_content_bytes) const {
    return {end_position(), its_content_bytes, seed + blocks_holding(content_bytes)};
  }

  void encode(std::string_view content, std::string& to) const;
  // Where the blocks that hold this part of the content are in the file.
  io::ByteRange locate(io::ByteRange range) const;
  // Empty if the range is not within the content, or is damaged.
  io::Result<std::optional<std::string>> read(io::File& file, io::ByteRange range) const;
  io::Result<std::optional<std::string>> read_all(io::File& file) const {
    return read(file, {0, content_bytes});
  }
};

// What the device cannot read is absent, like whatever else in an index fails a check.
io::Result<std::string> read_index_bytes(io::File& file, std::uint64_t position,
                                         std::size_t size_bytes);

}  // namespace sluice::index
