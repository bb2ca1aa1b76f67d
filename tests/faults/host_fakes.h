// The real disk and runtime, each changed in one way that a test cannot ask of the kernel.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "io/linux_disk.h"
#include "sluice/record.h"
#include "tests/support/real_runtime.h"

namespace sluice::test {

class WrappedFile : public io::File {
 public:
  WrappedFile(std::shared_ptr<io::File> real, std::size_t block_bytes)
      : File(real->path(), block_bytes), real_(std::move(real)) {}

  std::int64_t read_some(std::uint64_t position, std::span<char> into) override {
    return real_->read_some(position, into);
  }
  std::int64_t write_some(std::uint64_t position, std::string_view bytes) override {
    return real_->write_some(position, bytes);
  }
  io::Result<> sync() override { return real_->sync(); }
  io::Result<std::uint64_t> size_bytes() override { return real_->size_bytes(); }
  io::Result<> truncate(std::uint64_t size_bytes) override { return real_->truncate(size_bytes); }
  io::Result<> allocate(io::ByteRange range) override { return real_->allocate(range); }
  io::Result<bool> try_lock(io::ByteRange range) override { return real_->try_lock(range); }
  io::Result<> unlock(io::ByteRange range) override { return real_->unlock(range); }
  io::Result<std::optional<io::ByteRange>> find_lock(io::ByteRange range) override {
    return real_->find_lock(range);
  }

 private:
  std::shared_ptr<io::File> real_;
};

// The real file system, but direct I/O is refused unless it is in blocks of the given size, and
// reading the bad byte fails. For the posix back end.
class FussyDisk final : public io::LinuxDisk {
 public:
  struct BadByte {
    std::uint64_t position = 0;
    std::string suffix;                              // Of the files that have it.
    std::shared_ptr<const std::atomic<bool>> cured;  // May be null.

    bool spoils(std::uint64_t from, std::size_t size_bytes) const {
      return from <= position && position < from + size_bytes && !(cured && *cured);
    }
  };

  explicit FussyDisk(std::size_t block_bytes, std::optional<BadByte> bad_byte = {})
      : block_bytes_(block_bytes), bad_byte_(std::move(bad_byte)) {}

  io::Result<std::shared_ptr<io::File>> open(const std::string& path, io::Access access,
                                             io::Caching caching) override {
    auto file = LinuxDisk::open(path, access, caching);
    const bool direct = caching == io::Caching::kDirect;
    const bool bad = bad_byte_ && path.ends_with(bad_byte_->suffix);
    if (!file || !(direct || bad)) return file;
    return std::make_shared<StrictFile>(std::move(*file), direct ? block_bytes_ : 1,
                                        bad ? bad_byte_ : std::nullopt);
  }

 private:
  class StrictFile final : public WrappedFile {
   public:
    StrictFile(std::shared_ptr<io::File> real, std::size_t block_bytes,
               std::optional<BadByte> bad_byte)
        : WrappedFile(std::move(real), block_bytes), bad_byte_(std::move(bad_byte)) {}

    std::int64_t read_some(std::uint64_t position, std::span<char> into) override {
      if (bad_byte_ && bad_byte_->spoils(position, into.size())) return -EIO;
      return aligned(position, into) ? WrappedFile::read_some(position, into) : -EINVAL;
    }
    std::int64_t write_some(std::uint64_t position, std::string_view bytes) override {
      return aligned(position, bytes) ? WrappedFile::write_some(position, bytes) : -EINVAL;
    }

   private:
    bool aligned(std::uint64_t position, std::span<const char> bytes) const {
      const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
      return (position | address | bytes.size()) % alignment_bytes() == 0;
    }

    std::optional<BadByte> bad_byte_;
  };

  std::size_t block_bytes_;
  std::optional<BadByte> bad_byte_;
};

// Tells the time that the test has set.
class SetClockRuntime final : public RealRuntime {
 public:
  explicit SetClockRuntime(const std::atomic<Time>& clock) : clock_(clock) {}
  ~SetClockRuntime() override { stop_threads(); }

  Time now() override { return clock_; }

 private:
  const std::atomic<Time>& clock_;
};

}  // namespace sluice::test
