#include "ingest/input/input_buffer.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace sluice::cli {
namespace {

// Small enough that the parser finds what was read still in the CPU's cache.
constexpr std::size_t kReadBytes = std::size_t{512} << 10;

}  // namespace

InputBuffer::InputBuffer(std::unique_ptr<ByteSource> source)
    : source_(std::move(source)), storage_(kPaddingBytes) {}

Outcome<bool> InputBuffer::fill() {
  if (ended_) return false;
  if (begin_ > 0) {
    std::memmove(storage_.data(), storage_.data() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;
  }
  storage_.resize(std::max(storage_.size(), end_ + kReadBytes + kPaddingBytes));
  Outcome<std::size_t> read = source_->read({storage_.data() + end_, kReadBytes});
  if (!read && read.error().kind == Failure::Kind::kStopped &&
      data().find_first_not_of(" \t\r\n") != std::string_view::npos) {
    read.error().message = kStoppedWithinRecord;
  }
  const std::size_t size = SLUICE_TRY(std::move(read));
  end_ += size;
  read_bytes_ += size;
  ended_ = size == 0;
  return !ended_;
}

InputBuffer::Ahead InputBuffer::take_ahead(std::span<char> into) {
  std::size_t size = data().copy(into.data(), into.size());
  consume(size);
  const auto is_full = [&] { return into.size() - size < kPaddingBytes; };
  while (!ended_ && !is_full()) {
    const Outcome<std::size_t> read = source_->read(into.subspan(size));
    if (!read) break;
    size += *read;
    read_bytes_ += *read;
    ended_ = *read == 0;
  }
  return {{into.data(), size}, is_full()};
}

void InputBuffer::put_back(std::string_view text) {
  if (text.size() > begin_) {
    const std::size_t held_bytes = data().size();
    storage_.resize(std::max(storage_.size(), text.size() + held_bytes + kPaddingBytes));
    std::memmove(storage_.data() + text.size(), storage_.data() + begin_, held_bytes);
    begin_ = text.size();
    end_ = begin_ + held_bytes;
  }
  begin_ -= text.size();
  text.copy(storage_.data() + begin_, text.size());
}

Outcome<bool> InputBuffer::require(std::size_t size_bytes) {
  while (data().size() < size_bytes) {
    const bool more = SLUICE_TRY(fill());
    if (!more) return false;
  }
  return true;
}

Outcome<bool> InputBuffer::starts_with(std::string_view prefix) {
  while (data().size() < prefix.size() && prefix.starts_with(data())) {
    const bool more = SLUICE_TRY(fill());
    if (!more) break;
  }
  return data().starts_with(prefix);
}

Outcome<InputBuffer::Line> InputBuffer::peek_line(std::size_t max_text_bytes) {
  std::size_t newline = data().find('\n');
  // One byte over the limit may yet turn out to be the CR of a CRLF.
  while (newline == std::string_view::npos && data().size() <= max_text_bytes + 1) {
    const std::size_t searched_bytes = data().size();
    const bool more = SLUICE_TRY(fill());
    if (!more) break;
    newline = data().find('\n', searched_bytes);
  }
  return first_line(data(), max_text_bytes);
}

Outcome<std::string_view> InputBuffer::take_part_of_line() {
  SLUICE_TRY(require(1));
  const std::size_t newline = data().find('\n');
  const auto part = newline == std::string_view::npos ? data() : data().substr(0, newline + 1);
  consume(part.size());
  return part;
}

}  // namespace sluice::cli
