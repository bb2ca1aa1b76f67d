#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "ingest/input/file_source.h"

namespace sluice::cli {

// How far a file has been read.
class ReadMark {
 public:
  std::uint64_t position() const noexcept { return position_; }
  void advance(std::string_view bytes);
  // False once the file has been truncated, even if it has grown past here again.
  bool holds_in(int descriptor) const;

 private:
  std::uint64_t position_ = 0;
  std::string last_bytes_;
};

// What a reader may do until it next waits.
struct Turn {
  enum class AtEnd {
    kWait,
    kEnd,      // The input ends there.
    kAbandon,  // Reading fails at once with Failure::Kind::kStopped, so no half record is taken.
  };
  AtEnd at_end = AtEnd::kWait;
  std::uint64_t size_bytes = 0;  // Not read past, so that a busy file holds up no other.
  bool is_quiet = false;         // It has not been written for a second.
};

// A regular file from its start, with no end until it is given one. It is abandoned if it is
// truncated, or a stop is requested.
class TailSource final : public InputSource {
 public:
  // Borrows the first three. `wait` returns when `turn` has been renewed.
  TailSource(int descriptor, ReadMark& mark, const Turn& turn, std::function<void()> wait,
             PauseHandler on_pause);

  [[nodiscard]] Outcome<std::size_t> read(std::span<char> into) override;
  [[nodiscard]] Outcome<bool> is_quiet_until(Deadline deadline) override;
  std::uint64_t bytes_read() const noexcept override { return mark_.position(); }
  std::unique_ptr<ByteSource> preview() const override { return preview_file(descriptor_, 0); }

 private:
  bool would_wait() const;

  const int descriptor_;
  ReadMark& mark_;
  const Turn& turn_;
  const std::function<void()> wait_;
  const PauseHandler on_pause_;
  bool is_in_first_hole_ = false;
};

}  // namespace sluice::cli
