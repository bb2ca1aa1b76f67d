#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ingest/input/byte_source.h"
#include "io/support/descriptor.h"

namespace sluice::cli {

// An input as it is stored or sent, before it is decoded.
class InputSource : public ByteSource {
 public:
  // Called from read() when the input has paused, or has been trickling for a while: the time to
  // pass on what was read so far. Its failure becomes the read's.
  using PauseHandler = std::function<Outcome<>()>;

  virtual std::uint64_t bytes_read() const noexcept = 0;
  // A second pass over what is still to be read, which borrows this one's descriptor. Null unless
  // it is a regular file.
  virtual std::unique_ptr<ByteSource> preview() const = 0;
};

// Reads a regular file from `position` on, and leaves the position of `descriptor` where it is.
std::unique_ptr<ByteSource> preview_file(int descriptor, std::uint64_t position);

// A file, a pipe or a terminal. Reading fails with Failure::Kind::kStopped once a stop is
// requested, though not before what a pipe held at that moment has been delivered.
class FileSource final : public InputSource {
 public:
  // The path "-" is standard input.
  [[nodiscard]] static Outcome<std::unique_ptr<InputSource>> open(const std::string& path,
                                                                  PauseHandler on_pause);

  FileSource(io::Descriptor descriptor, bool regular, PauseHandler on_pause);
  [[nodiscard]] Outcome<std::size_t> read(std::span<char> into) override;
  [[nodiscard]] Outcome<bool> is_quiet_until(Deadline deadline) override;
  std::uint64_t bytes_read() const noexcept override { return bytes_read_; }
  std::unique_ptr<ByteSource> preview() const override;

 private:
  // False if none came within `timeout_ms`.
  Outcome<bool> wait_for_input(int timeout_ms);
  bool poll_input(int timeout_ms) const;
  Outcome<std::size_t> bytes_allowed(std::size_t wanted_bytes);

  io::Descriptor descriptor_;
  bool regular_;
  PauseHandler on_pause_;
  std::chrono::steady_clock::time_point last_pause_ = std::chrono::steady_clock::now();
  int error_number_ = 0;  // Kept, since a socket tells of it once and then seems to have ended.
  std::uint64_t bytes_read_ = 0;
  std::optional<std::uint64_t> stop_at_byte_;
};

// What can be learned of an input without opening it, which would disturb a named pipe.
struct InputFile {
  std::string path;
  std::string name;                         // For messages.
  std::optional<std::uint64_t> size_bytes;  // Only a regular file has one.
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  // Fails unless `path` can be read. "-" is standard input.
  [[nodiscard]] static Outcome<InputFile> inspect(const std::string& path);
};

}  // namespace sluice::cli
