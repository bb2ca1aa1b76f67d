// The blocking half of the seam to the operating system. The tests put a simulated disk behind it.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/result.h"

namespace sluice::io {

inline constexpr std::size_t kMinAlignmentBytes = 4096;
inline constexpr std::size_t kMaxAlignmentBytes = 65536;

enum class Access {
  kRead,
  kWrite,      // Reads too.
  kCreate,     // As kWrite, and makes the file if it is missing.
  kReplace,    // As kCreate, and empties the file.
  kDirectory,  // Only for sync(), which then makes the names in it durable.
};

enum class Caching {
  kCached,
  // Bypasses the page cache where the file system can. Either way, the caller aligns addresses,
  // positions and sizes to File::alignment_bytes().
  kDirect,
};

struct ByteRange {
  std::uint64_t position = 0;
  std::uint64_t size_bytes = 0;
};

// Threads: any number of callers at once.
class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  const std::string& path() const { return path_; }
  // 1 for a file that was opened kCached.
  std::size_t alignment_bytes() const { return alignment_bytes_; }

  // Stops short only at the end of the file.
  Result<std::size_t> read(std::uint64_t position, std::span<char> into);
  // As read(), for cached files.
  Result<std::string> read_string(std::uint64_t position, std::size_t size_bytes);
  Result<> write(std::uint64_t position, std::string_view bytes);

  // One attempt each: the bytes moved, or a negated errno.
  virtual std::int64_t read_some(std::uint64_t position, std::span<char> into) = 0;
  virtual std::int64_t write_some(std::uint64_t position, std::string_view bytes) = 0;

  // Makes the finished writes and the size durable, but not the name.
  virtual Result<> sync() = 0;
  virtual Result<std::uint64_t> size_bytes() = 0;
  virtual Result<> truncate(std::uint64_t size_bytes) = 0;
  // Reserves blocks that read as zeros, and grows the size to cover them.
  virtual Result<> allocate(ByteRange range) = 0;

  // Frees whole blocks, which then read as zeros, and keeps the size.
  virtual Result<> discard(ByteRange /*range*/) { return fail(EOPNOTSUPP, "free part of", path_); }

  // Has a cached file read no more from the device than is asked of it.
  virtual void stop_reading_ahead() {}
  // Begins to bring these bytes of a cached file in, and does not wait for them.
  virtual void read_ahead(ByteRange /*range*/) {}

  // An exclusive lock that belongs to this File, and lasts until it and all its I/O are gone.
  // False if another File, in any process, holds part of the range.
  virtual Result<bool> try_lock(ByteRange range) = 0;
  virtual Result<> unlock(ByteRange range) = 0;
  // Some lock of another File that overlaps the range. Needs no write access.
  virtual Result<std::optional<ByteRange>> find_lock(ByteRange range) = 0;

  virtual bool is_directory() const { return false; }
  // If so, no Queue can read it, and each read may cost a request.
  virtual bool is_remote() const { return false; }
  // False once it has been removed, or replaced by a rename.
  virtual bool has_name() const { return true; }
  // Why a file that was opened kDirect is cached after all; empty if it is not.
  virtual std::string_view why_not_direct() const { return {}; }
  // For the kernel's queues; -1 if the kernel does not know this file.
  virtual int descriptor() const { return -1; }

 protected:
  File(std::string path, std::size_t alignment_bytes)
      : path_(std::move(path)), alignment_bytes_(alignment_bytes) {}

  // Makes as many attempts as it takes.
  virtual Result<std::size_t> read_all(std::uint64_t position, std::span<char> into);

 private:
  std::string path_;
  std::size_t alignment_bytes_;
};

// What File::read has returned on this thread so far, for a caller to tell what a call cost.
std::uint64_t bytes_read_by_this_thread();

// Calls back until it is destroyed. Its destructor waits for a call that is under way.
class Watch {
 public:
  Watch() = default;
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  virtual ~Watch() = default;
};

// A change to a name is durable only after sync_directory on the directory that holds it.
// Threads: any number of callers at once.
class Disk {
 public:
  Disk() = default;
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  virtual ~Disk() = default;

  virtual Result<std::shared_ptr<File>> open(const std::string& path, Access access,
                                             Caching caching) = 0;
  virtual Result<std::uint64_t> size_bytes(const std::string& path) = 0;
  // Names only, in no order.
  virtual Result<std::vector<std::string>> list(const std::string& directory) = 0;
  virtual Result<> make_directory(const std::string& path) = 0;
  Result<> sync_directory(const std::string& path);
  // Replaces `to` if it exists. Both are in one directory.
  virtual Result<> rename(const std::string& from, const std::string& to) = 0;
  // A file or an empty directory.
  virtual Result<> remove(const std::string& path) = 0;
  virtual Result<std::uint64_t> free_bytes(const std::string& path) = 0;
  // Tells apart the file systems. For a path that is missing, it is that of the nearest parent.
  virtual std::uint64_t device_of(const std::string& /*path*/) { return 0; }
  // Stays the same while the file exists, even if it is moved, and differs for a copy of it.
  virtual Result<std::uint64_t> identity_of(const std::string& /*path*/) { return 0; }
  // Takes from `directory` the permissions of its group and of others that `model` does not give.
  virtual Result<> make_as_private(const std::string& /*directory*/, const std::string& /*model*/) {
    return {};
  }

  // Calls `on_change`, from another thread, soon after any process has written to or closed a file
  // that lies directly in `directory`. It may also be called for no reason. All watches share that
  // thread, so `on_change` must be quick. It must not throw.
  virtual Result<std::unique_ptr<Watch>> watch(const std::string& directory,
                                               std::function<void()> on_change) = 0;

  // Each fallback taken so far, with its reason.
  virtual std::vector<std::string> notices() const { return {}; }
};

// Decides what follows each attempt at a read or write, for blocking and queued I/O alike.
class Transfer {
 public:
  enum class Direction { kRead, kWrite };

  Transfer(Direction direction, std::size_t size_bytes, std::size_t alignment_bytes)
      : direction_(direction), size_bytes_(size_bytes), alignment_bytes_(alignment_bytes) {}

  // Takes the result of an attempt. Returns true if another is needed, from done_bytes() on.
  bool advance(std::int64_t result);

  std::size_t done_bytes() const { return done_bytes_; }
  Result<std::size_t> outcome(const File& file) const;

 private:
  Direction direction_;
  std::size_t size_bytes_;
  std::size_t alignment_bytes_;
  std::size_t done_bytes_ = 0;
  int retries_ = 0;
  int error_number_ = 0;
};

}  // namespace sluice::io
