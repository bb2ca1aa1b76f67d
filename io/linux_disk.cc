#include "io/linux_disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "io/directory_watcher.h"
#include "io/support/descriptor.h"
#include "io/support/privacy.h"

namespace sluice::io {
namespace {

// Makes a call that returns 0 or -1, again if a signal interrupts it.
template <typename Call>
Result<> checked(const char* action, const std::string& path, Call call) {
  while (call() != 0) {
    if (errno != EINTR) return fail(errno, action, path);
  }
  return {};
}

// The kernel answers a call that passes `ulimit -f` with SIGXFSZ, which would end the host if the
// thread is one of its own. So such a call is not made.
std::uint64_t file_size_limit_bytes() {
  rlimit limit{.rlim_cur = RLIM_INFINITY};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

struct flock lock_request(short type, ByteRange range) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(range.position),
          .l_len = static_cast<off_t>(range.size_bytes)};
}

struct DirectSupport {
  std::size_t alignment_bytes = 1;
  std::string_view why_not;
};

// Turns direct I/O on, if the file system really has it: some accept the flag and cache anyway.
DirectSupport enable_direct_io(int descriptor) {
  struct statfs file_system{};
  if (::fstatfs(descriptor, &file_system) == 0 && file_system.f_type == TMPFS_MAGIC) {
    return {kMinAlignmentBytes, "tmpfs keeps files in memory"};
  }
  std::size_t alignment_bytes = kMinAlignmentBytes;
  struct statx status{};
  if (::statx(descriptor, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
      (status.stx_mask & STATX_DIOALIGN) != 0) {
    alignment_bytes = std::max({alignment_bytes, std::size_t{status.stx_dio_offset_align},
                                std::size_t{status.stx_dio_mem_align}});
    if (status.stx_dio_offset_align == 0 || alignment_bytes > kMaxAlignmentBytes ||
        !std::has_single_bit(alignment_bytes)) {
      return {kMinAlignmentBytes, "the file system reports no usable alignment for it"};
    }
    // Writes of less than a file-system block take turns.
    if (status.stx_blksize <= kMaxAlignmentBytes && std::has_single_bit(status.stx_blksize)) {
      alignment_bytes = std::max<std::size_t>(alignment_bytes, status.stx_blksize);
    }
  }
  if (::fcntl(descriptor, F_SETFL, O_DIRECT) != 0) {
    return {kMinAlignmentBytes, "the file system refuses O_DIRECT"};
  }
  return {alignment_bytes, {}};
}

class LinuxFile final : public File {
 public:
  LinuxFile(std::string path, Descriptor descriptor, DirectSupport direct, bool is_directory)
      : File(std::move(path), direct.alignment_bytes),
        descriptor_(std::move(descriptor)),
        why_not_direct_(direct.why_not),
        is_directory_(is_directory) {}

  std::int64_t read_some(std::uint64_t position, std::span<char> into) override {
    const ssize_t count =
        ::pread(descriptor(), into.data(), into.size(), static_cast<off_t>(position));
    return count < 0 ? -errno : count;
  }

  std::int64_t write_some(std::uint64_t position, std::string_view bytes) override {
    if (position >= file_size_limit_bytes()) return -EFBIG;
    const ssize_t count =
        ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(position));
    return count < 0 ? -errno : count;
  }

  Result<> sync() override {
    return checked("flush", path(), [&] {
      return is_directory_ ? ::fsync(descriptor()) : ::fdatasync(descriptor());
    });
  }

  Result<std::uint64_t> size_bytes() override {
    struct stat status{};
    SLUICE_TRY(checked("measure", path(), [&] { return ::fstat(descriptor(), &status); }));
    return status.st_size;
  }

  Result<> truncate(std::uint64_t size_bytes) override {
    SLUICE_TRY(check_growth(size_bytes));
    return checked("truncate", path(),
                   [&] { return ::ftruncate(descriptor(), static_cast<off_t>(size_bytes)); });
  }

  Result<> allocate(ByteRange range) override {
    SLUICE_TRY(check_growth(range.position + range.size_bytes));
    return checked("preallocate", path(), [&] {
      return ::fallocate(descriptor(), 0, static_cast<off_t>(range.position),
                         static_cast<off_t>(range.size_bytes));
    });
  }

  Result<> discard(ByteRange range) override {
    return checked("free part of", path(), [&] {
      return ::fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                         static_cast<off_t>(range.position), static_cast<off_t>(range.size_bytes));
    });
  }

  void stop_reading_ahead() override { ::posix_fadvise(descriptor(), 0, 0, POSIX_FADV_RANDOM); }

  void read_ahead(ByteRange range) override {
    if (range.size_bytes == 0) return;  // That would mean all the rest.
    ::posix_fadvise(descriptor(), static_cast<off_t>(range.position),
                    static_cast<off_t>(range.size_bytes), POSIX_FADV_WILLNEED);
  }

  Result<bool> try_lock(ByteRange range) override {
    struct flock request = lock_request(F_WRLCK, range);
    if (::fcntl(descriptor(), F_OFD_SETLK, &request) == 0) return true;
    if (errno == EAGAIN || errno == EACCES) return false;
    return fail(errno, "lock", path());
  }

  Result<> unlock(ByteRange range) override {
    struct flock request = lock_request(F_UNLCK, range);
    return checked("unlock", path(), [&] { return ::fcntl(descriptor(), F_OFD_SETLK, &request); });
  }

  Result<std::optional<ByteRange>> find_lock(ByteRange range) override {
    struct flock request = lock_request(F_RDLCK, range);
    SLUICE_TRY(checked("test the lock on", path(),
                       [&] { return ::fcntl(descriptor(), F_OFD_GETLK, &request); }));
    if (request.l_type == F_UNLCK) return std::nullopt;
    return ByteRange{static_cast<std::uint64_t>(request.l_start),
                     static_cast<std::uint64_t>(request.l_len)};
  }

  bool is_directory() const override { return is_directory_; }
  bool has_name() const override {
    struct stat status{};
    return ::fstat(descriptor(), &status) != 0 || status.st_nlink > 0;
  }
  std::string_view why_not_direct() const override { return why_not_direct_; }
  int descriptor() const override { return descriptor_.number(); }

 private:
  Result<> check_growth(std::uint64_t to_bytes) {
    if (to_bytes > file_size_limit_bytes() && to_bytes > SLUICE_TRY(size_bytes())) {
      return fail(EFBIG, "extend", path());
    }
    return {};
  }

  Descriptor descriptor_;
  std::string_view why_not_direct_;
  bool is_directory_;
};

int open_flags(Access access) {
  switch (access) {
    case Access::kWrite:
      return O_RDWR;
    case Access::kCreate:
      return O_RDWR | O_CREAT;
    case Access::kReplace:
      return O_RDWR | O_CREAT | O_TRUNC;
    case Access::kDirectory:
      return O_RDONLY | O_DIRECTORY;
    case Access::kRead:
      break;
  }
  return O_RDONLY;
}

}  // namespace

Result<std::shared_ptr<File>> LinuxDisk::open(const std::string& path, Access access,
                                              Caching caching) {
  Descriptor descriptor(::open(path.c_str(), open_flags(access) | O_CLOEXEC, 0666));
  if (!descriptor.valid()) return fail(errno, "open", path);
  const DirectSupport direct =
      caching == Caching::kDirect ? enable_direct_io(descriptor.number()) : DirectSupport{};
  return std::make_shared<LinuxFile>(path, std::move(descriptor), direct,
                                     access == Access::kDirectory);
}

Result<std::uint64_t> LinuxDisk::size_bytes(const std::string& path) {
  struct stat status{};
  SLUICE_TRY(checked("measure", path, [&] { return ::stat(path.c_str(), &status); }));
  return status.st_size;
}

// Not std::filesystem's, which ends the process if memory runs out.
Result<std::vector<std::string>> LinuxDisk::list(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(directory.c_str()), ::closedir);
  std::vector<std::string> names;
  while (entries) {
    errno = 0;
    const dirent* const entry = ::readdir(entries.get());  // NOLINT(concurrency-mt-unsafe)
    if (entry == nullptr) break;
    if (const std::string_view name = entry->d_name; name != "." && name != "..")
      names.emplace_back(name);
  }
  if (errno != 0) return fail(errno, "list", directory);
  return names;
}

Result<> LinuxDisk::make_directory(const std::string& path) {
  return checked("create", path, [&] { return ::mkdir(path.c_str(), 0777); });
}

Result<> LinuxDisk::rename(const std::string& from, const std::string& to) {
  return checked("rename", from, [&] { return std::rename(from.c_str(), to.c_str()); });
}

Result<> LinuxDisk::remove(const std::string& path) {
  return checked("remove", path, [&] { return std::remove(path.c_str()); });
}

Result<std::uint64_t> LinuxDisk::free_bytes(const std::string& path) {
  struct statfs status{};
  SLUICE_TRY(
      checked("measure the space for", path, [&] { return ::statfs(path.c_str(), &status); }));
  return status.f_bavail * static_cast<std::uint64_t>(status.f_bsize);
}

std::uint64_t LinuxDisk::device_of(const std::string& path) {
  struct stat status{};
  for (std::filesystem::path at = path; ::stat(at.c_str(), &status) != 0 && at.has_relative_path();)
    at = at.parent_path();
  return status.st_dev;
}

// Not its device, whose number may change at a reboot.
Result<std::uint64_t> LinuxDisk::identity_of(const std::string& path) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0) {
    return fail(errno, "look at", path);
  }
  const statx_timestamp birth =
      (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : statx_timestamp{};
  return status.stx_ino ^ (std::uint64_t{birth.tv_nsec} << 32) ^ birth.tv_sec;
}

Result<> LinuxDisk::make_as_private(const std::string& directory, const std::string& model) {
  const std::error_code error = io::make_as_private(directory, model);
  if (error) return fail(error.value(), "close to other users", directory);
  return {};
}

Result<std::unique_ptr<Watch>> LinuxDisk::watch(const std::string& directory,
                                                std::function<void()> on_change) {
  const std::scoped_lock lock(watcher_mutex_);
  if (!watcher_) watcher_ = SLUICE_TRY(DirectoryWatcher::start());
  return watcher_->watch(directory, std::move(on_change));
}

std::vector<std::string> LinuxDisk::notices() const {
  const std::scoped_lock lock(watcher_mutex_);
  const std::string reason = watcher_ ? watcher_->why_polling() : "";
  if (reason.empty()) return {};
  return {"readers poll for other processes' appends, and so see them later: " + reason};
}

}  // namespace sluice::io
