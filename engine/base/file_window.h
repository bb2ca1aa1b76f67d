#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "io/buffer_pool.h"
#include "io/disk.h"
#include "sluice/error.h"

namespace sluice::engine {

// As File::read, block by block, with zeros for the blocks that the device cannot read. Those then
// fail their checksums, like any other damage. `bad_end` is raised to the end of each.
io::Result<std::size_t> read_around_bad_blocks(io::File& file, std::uint64_t position,
                                               std::span<char> into,
                                               std::uint64_t* bad_end = nullptr);

// Recovery must fail on one: an error that passes would otherwise have it cut intact records.
enum class BadBlocks { kFail, kReadAsZeros };

// Reads a direct file at any position, in aligned pieces that grow as the reading goes on.
class FileWindow {
 public:
  FileWindow(io::File& file, std::uint64_t file_bytes, BadBlocks bad_blocks = BadBlocks::kFail)
      : file_(file), file_bytes_(file_bytes), bad_blocks_(bad_blocks) {}

  // Shorter than `size_bytes` only at the end of the file. Valid until the next call.
  Result<std::string_view> view(std::uint64_t position, std::size_t size_bytes);

  // Has the next view read the file again.
  void forget() { held_bytes_ = 0; }

  // Whether some block that was read as zeros ends after `position`.
  bool met_bad_block_after(std::uint64_t position) const { return bad_end_ > position; }

 private:
  Result<> move_to(std::uint64_t position, std::size_t size_bytes);

  io::File& file_;
  std::uint64_t file_bytes_;
  BadBlocks bad_blocks_;
  std::uint64_t bad_end_ = 0;
  std::unique_ptr<io::Buffer> buffer_;
  std::uint64_t position_ = 0;
  std::size_t held_bytes_ = 0;
  std::size_t read_ahead_bytes_ = 0;
};

}  // namespace sluice::engine
