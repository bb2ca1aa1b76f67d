#include "index/checked_blocks.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "io/checksum.h"

namespace sluice::index {
namespace {

constexpr std::size_t kChecksumBytes = sizeof(std::uint64_t);
constexpr std::size_t kStoredBlockBytes = kChecksumBytes + kBlockContentBytes;

}  // namespace

void CheckedBlocks::encode(std::string_view content, std::string& to) const {
  for (std::uint64_t block = 0; block < blocks_holding(content.size()); ++block) {
    const std::size_t begin = to.size();
    to.append(kChecksumBytes, '\0') +=
        content.substr(block * kBlockContentBytes, kBlockContentBytes);
    io::seal(to.data() + begin, to.size() - begin, seed + block);
  }
}

io::ByteRange CheckedBlocks::locate(io::ByteRange range) const {
  const std::uint64_t from = position + range.position / kBlockContentBytes * kStoredBlockBytes;
  const std::uint64_t blocks = blocks_holding(range.position + range.size_bytes);
  const std::uint64_t to = std::min(position + blocks * kStoredBlockBytes, end_position());
  return {from, std::max(from, to) - from};
}

io::Result<std::optional<std::string>> CheckedBlocks::read(io::File& file,
                                                           io::ByteRange range) const {
  if (range.position + range.size_bytes > content_bytes) return std::nullopt;
  if (range.size_bytes == 0) return "";
  const io::ByteRange place = locate(range);
  std::string bytes = SLUICE_TRY(read_index_bytes(file, place.position, place.size_bytes));
  if (bytes.size() != place.size_bytes) return std::nullopt;

  // The content closes up in place, over the checksums and what comes before the range.
  std::uint64_t block = range.position / kBlockContentBytes;
  std::size_t unwanted_bytes = range.position % kBlockContentBytes;
  char* to = bytes.data();
  for (std::size_t at = 0; at < bytes.size(); at += kStoredBlockBytes, ++block) {
    const std::string_view sealed = std::string_view(bytes).substr(at, kStoredBlockBytes);
    if (!io::is_sealed(sealed, seed + block)) return std::nullopt;
    const std::string_view content =
        sealed.substr(kChecksumBytes + std::exchange(unwanted_bytes, 0));
    to = std::copy_n(content.begin(), content.size(), to);
  }
  bytes.resize(range.size_bytes);
  return bytes;
}

io::Result<std::string> read_index_bytes(io::File& file, std::uint64_t position,
                                         std::size_t size_bytes) {
  io::Result<std::string> bytes = file.read_string(position, size_bytes);
  if (!bytes && bytes.error().number == EIO) return "";
  return bytes;
}

}  // namespace sluice::index
