#include "index/checked_blocks.h"

#include <algorithm>
#include <cerrno>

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

io::Result<std::optional<std::string>> CheckedBlocks::read(io::File& file,
                                                           io::ByteRange range) const {
  const std::uint64_t range_end = range.position + range.size_bytes;
  if (range_end > content_bytes) return std::nullopt;
  if (range.size_bytes == 0) return "";
  std::uint64_t block = range.position / kBlockContentBytes;
  const std::uint64_t from = position + block * kStoredBlockBytes;
  const std::uint64_t to =
      std::min(position + blocks_holding(range_end) * kStoredBlockBytes, end_position());
  const std::string stored = SLUICE_TRY(read_index_bytes(file, from, to - from));
  if (stored.size() != to - from) return std::nullopt;

  std::string content;
  content.reserve(stored.size());
  for (std::size_t at = 0; at < stored.size(); at += kStoredBlockBytes, ++block) {
    const std::string_view sealed = std::string_view(stored).substr(at, kStoredBlockBytes);
    if (!io::is_sealed(sealed, seed + block)) return std::nullopt;
    content += sealed.substr(kChecksumBytes);
  }
  content.erase(0, range.position % kBlockContentBytes).resize(range.size_bytes);
  return content;
}

io::Result<std::string> read_index_bytes(io::File& file, std::uint64_t position,
                                         std::size_t size_bytes) {
  io::Result<std::string> bytes = file.read_string(position, size_bytes);
  if (!bytes && bytes.error().number == EIO) return "";
  return bytes;
}

}  // namespace sluice::index
