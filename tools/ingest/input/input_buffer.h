#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ingest/input/byte_source.h"

namespace sluice::cli {

// The message of a stop that comes while text is waiting for the rest of its line or record.
inline constexpr std::string_view kStoppedWithinRecord =
    "stopped by a signal in the middle of a line or record, which was not stored";

// A window on a ByteSource. It grows only to what its user looks at without consuming.
// A view of it lasts until the next call that reads, and kPaddingBytes past its end may be read.
class InputBuffer {
 public:
  static constexpr std::size_t kPaddingBytes = 64;

  struct Line {
    std::string_view text;       // Without its LF or CRLF.
    std::size_t size_bytes = 0;  // With it. 0 only at the end of the input.
    bool too_long = false;       // Then `text` is only a beginning, of the size that was allowed.
    bool ended = false;          // By an LF.
  };

  static Line first_line(std::string_view data, std::size_t max_text_bytes) noexcept {
    std::string_view text = data.substr(0, data.find('\n'));
    const bool ended = text.size() < data.size();
    const std::size_t size_bytes = text.size() + (ended ? 1 : 0);
    if (text.ends_with('\r')) text.remove_suffix(1);
    return {text.substr(0, max_text_bytes), size_bytes, text.size() > max_text_bytes, ended};
  }

  explicit InputBuffer(std::unique_ptr<ByteSource> source);

  std::string_view data() const noexcept { return {storage_.data() + begin_, end_ - begin_}; }
  void consume(std::size_t size_bytes) noexcept { begin_ += size_bytes; }
  std::uint64_t consumed_bytes() const noexcept { return read_bytes_ - (end_ - begin_); }

  // Adds at least one byte to data(). False at the end of the input.
  [[nodiscard]] Outcome<bool> fill();
  // Whether fill() would still be waiting at `deadline`.
  [[nodiscard]] Outcome<bool> is_quiet_until(Deadline deadline) {
    return ended_ ? false : source_->is_quiet_until(deadline);
  }
  // Reads until data() has `size_bytes`. False if the input ends first.
  [[nodiscard]] Outcome<bool> require(std::size_t size_bytes);
  // Reads no more than it takes to tell.
  [[nodiscard]] Outcome<bool> starts_with(std::string_view prefix);
  // The line that data() begins with, left unconsumed.
  [[nodiscard]] Outcome<Line> peek_line(std::size_t max_text_bytes);
  // Consumes what is at hand of the current line, its LF included. Empty at the end of the input.
  [[nodiscard]] Outcome<std::string_view> take_part_of_line();

  struct Ahead {
    std::string_view text;
    bool is_full = false;
  };
  // Consumes about as much as `into` holds, reading straight into it. It stops short at the end of
  // the input, and at a failure, which the next read meets again.
  Ahead take_ahead(std::span<char> into);
  // Has data() begin with the last bytes that were consumed, of which `text` is a copy.
  void put_back(std::string_view text);

 private:
  std::unique_ptr<ByteSource> source_;
  std::vector<char> storage_;
  std::uint64_t read_bytes_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool ended_ = false;
};

}  // namespace sluice::cli
