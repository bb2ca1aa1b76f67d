#include "engine/base/file_window.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "engine/base/errors.h"
#include "io/support/bytes.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kMaxReadAheadBytes = std::size_t{2} << 20;

}  // namespace

io::Result<std::size_t> read_around_bad_blocks(io::File& file, std::uint64_t position,
                                               std::span<char> into, std::uint64_t* bad_end) {
  const std::size_t block_bytes = file.alignment_bytes();
  for (std::size_t at = 0; at < into.size(); at += block_bytes) {
    const std::span<char> block = into.subspan(at, block_bytes);
    const io::Result<std::size_t> read = file.read(position + at, block);
    if (!read && read.error().number == EIO) {
      std::ranges::fill(block, '\0');
      if (bad_end != nullptr) *bad_end = std::max(*bad_end, position + at + block_bytes);
    } else if (SLUICE_TRY(read) < block_bytes) {
      return at + *read;
    }
  }
  return into.size();
}

Result<std::string_view> FileWindow::view(std::uint64_t position, std::size_t size_bytes) {
  if (position >= file_bytes_ || size_bytes == 0) return "";
  size_bytes = std::min(size_bytes, file_bytes_ - position);
  if (position < position_ || position + size_bytes > position_ + held_bytes_) {
    SLUICE_TRY(move_to(position, size_bytes));
  }
  const std::string_view held(buffer_->data(), held_bytes_);
  return held.substr(std::min(position - position_, held_bytes_), size_bytes);
}

Result<> FileWindow::move_to(std::uint64_t position, std::size_t size_bytes) {
  const std::size_t alignment = file_.alignment_bytes();
  const std::uint64_t begin = io::align_down(position, alignment);
  const std::uint64_t end =
      io::align_up(std::min(position + size_bytes + read_ahead_bytes_, file_bytes_), alignment);
  read_ahead_bytes_ = std::clamp(4 * read_ahead_bytes_, alignment, kMaxReadAheadBytes);

  std::string_view kept;
  if (begin >= position_ && begin < position_ + held_bytes_) {
    kept = {buffer_->data() + (begin - position_),
            io::align_down(position_ + held_bytes_ - begin, alignment)};
  }
  std::unique_ptr<io::Buffer> outgrown;
  if (!buffer_ || buffer_->size_bytes() < end - begin) {
    outgrown = std::exchange(buffer_, SLUICE_TRY(io::Buffer::map(2 * (end - begin))));
  }
  if (!kept.empty()) std::memmove(buffer_->data(), kept.data(), kept.size());
  position_ = begin;
  held_bytes_ = kept.size();
  const std::span<char> rest = buffer_->bytes().first(end - begin).subspan(kept.size());
  io::Result<std::size_t> read = file_.read(begin + kept.size(), rest);
  if (!read && read.error().number == EIO && bad_blocks_ == BadBlocks::kReadAsZeros) {
    read = read_around_bad_blocks(file_, begin + kept.size(), rest, &bad_end_);
  }
  held_bytes_ += SLUICE_TRY(std::move(read));
  return {};
}

}  // namespace sluice::engine
