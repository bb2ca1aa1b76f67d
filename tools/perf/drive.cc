#include "perf/drive.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "common/stop.h"
#include "io/support/descriptor.h"

namespace sluice::cli::perf {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kProbeTime{1};
constexpr std::uint64_t kBlockBytes = 4096;
constexpr std::uint64_t kTransferBytes = std::uint64_t{1} << 20;
constexpr std::size_t kTransfersAtOnce = 8;
constexpr std::uint64_t kTransfersPerFlush = 32;
// Up to here the engine writes zeros ahead, so the drive is timed where it has been written too.
constexpr std::uint64_t kOverwrittenBatchBytes = std::uint64_t{32} << 10;
constexpr std::uint64_t kMaxTimedFileBytes = std::uint64_t{1} << 30;

std::uint64_t in_whole_blocks(std::uint64_t bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

// Bytes that no drive can compress, in huge pages as the engine's are.
class TransferBuffer {
 public:
  explicit TransferBuffer(std::size_t size_bytes) {
    constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
    const std::size_t words =
        (size_bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes / sizeof(std::uint64_t);
    storage_.reserve(words + kHugePageBytes / sizeof(std::uint64_t));
    void* aligned = storage_.data();
    std::size_t room_bytes = storage_.capacity() * sizeof(std::uint64_t);
    data_ = static_cast<char*>(std::align(kHugePageBytes, size_bytes, aligned, room_bytes));
    ::madvise(data_, words * sizeof(std::uint64_t), MADV_HUGEPAGE);
    std::generate_n(std::back_inserter(storage_), storage_.capacity(), std::mt19937_64());
  }

  char* data() const { return data_; }

 private:
  std::vector<std::uint64_t> storage_;
  char* data_;
};

std::unexpected<Failure> drive_failure(const fs::path& path, int error_number) {
  return fail("the drive alone is not measured: {}: {}", path.string(),
              describe_errno(error_number));
}

// Where the file system refuses O_DIRECT, the engine does without it too.
Outcome<io::Descriptor> open_direct(const fs::path& path, int flags) {
  io::Descriptor file(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file.valid()) return drive_failure(path, errno);
  ::fcntl(file.number(), F_SETFL, O_DIRECT);
  return file;
}

Outcome<io::Descriptor> make_allocated_file(const fs::path& path, std::uint64_t size_bytes,
                                            int flags = 0) {
  io::Descriptor file = SLUICE_TRY(open_direct(path, O_RDWR | O_CREAT | O_EXCL | flags));
  if (::fallocate(file.number(), 0, 0, static_cast<off_t>(size_bytes)) != 0 &&
      errno != EOPNOTSUPP) {
    return drive_failure(path, errno);
  }
  return file;
}

struct RemovedAtEnd {
  const fs::path& path;
  ~RemovedAtEnd() { ::unlink(path.c_str()); }
};

// The bytes that it moved, or -1 with errno set.
using Transfer = std::function<ssize_t(std::uint64_t number, char* buffer)>;

Outcome<double> rate_of(const fs::path& place, std::uint64_t count, const Transfer& transfer,
                        const std::function<int()>& finish) {
  std::vector<std::unique_ptr<TransferBuffer>> buffers(
      std::min<std::size_t>(kTransfersAtOnce, count));
  for (auto& buffer : buffers) buffer = std::make_unique<TransferBuffer>(kTransferBytes);
  std::atomic<std::uint64_t> next = 0;
  std::atomic<std::uint64_t> moved_bytes = 0;
  std::atomic<int> error_number = 0;
  const Clock::time_point start = Clock::now();
  const auto work = [&](char* buffer) {
    while (error_number == 0 && !stop_requested() && Clock::now() < start + kProbeTime) {
      const std::uint64_t number = next++;
      if (number >= count) return;
      const ssize_t moved = transfer(number, buffer);
      if (moved < 0) error_number = errno;
      if (moved > 0) moved_bytes += moved;
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(buffers.size());
    for (const auto& buffer : buffers) threads.emplace_back(work, buffer->data());
  }
  if (finish() != 0) error_number = errno;
  if (error_number != 0) return drive_failure(place, error_number);
  return static_cast<double>(moved_bytes) / in_seconds(Clock::now() - start);
}

struct Stretch {
  const fs::path* path;
  std::uint64_t position;
  std::uint64_t size_bytes;
};

std::vector<Stretch> stretches_of(std::span<const fs::path> files) {
  std::vector<Stretch> stretches;
  for (const fs::path& path : files) {
    std::error_code error;
    const std::uint64_t size_bytes = fs::file_size(path, error);
    for (std::uint64_t at = 0; !error && at < size_bytes; at += kTransferBytes) {
      stretches.push_back({&path, at, std::min(kTransferBytes, size_bytes - at)});
    }
  }
  return stretches;
}

}  // namespace

Outcome<double> drive_write_rate(const fs::path& path, std::uint64_t max_bytes) {
  const std::uint64_t count = std::max<std::uint64_t>(max_bytes / kTransferBytes, 1);
  const RemovedAtEnd removed{path};
  const io::Descriptor file = SLUICE_TRY(make_allocated_file(path, count * kTransferBytes));
  const auto flush = [&] { return ::fdatasync(file.number()); };
  const auto write = [&](std::uint64_t number, char* buffer) -> ssize_t {
    if (number % kTransfersPerFlush == kTransfersPerFlush - 1 && flush() != 0) return -1;
    return ::pwrite(file.number(), buffer, kTransferBytes,
                    static_cast<off_t>(number * kTransferBytes));
  };
  return rate_of(path, count, write, flush);
}

Outcome<Histogram> drive_write_times(const fs::path& path, const WriteSchedule& schedule) {
  const std::uint64_t batch_bytes = in_whole_blocks(schedule.batch_bytes);
  const bool overwrites = batch_bytes <= kOverwrittenBatchBytes;
  const std::uint64_t most_bytes = std::max(batch_bytes, kTransferBytes);
  const std::uint64_t file_bytes =
      overwrites
          ? 4 * kTransferBytes
          : std::max(most_bytes, std::min(schedule.max_batches * batch_bytes, kMaxTimedFileBytes));
  const RemovedAtEnd removed{path};
  const io::Descriptor file =
      SLUICE_TRY(make_allocated_file(path, file_bytes, schedule.flushes ? O_DSYNC : 0));
  const TransferBuffer buffer(most_bytes);
  std::uint64_t position = 0;
  const auto write = [&](std::uint64_t size_bytes) -> Outcome<> {
    if (position + size_bytes > file_bytes) position = 0;
    if (::pwrite(file.number(), buffer.data(), size_bytes, static_cast<off_t>(position)) < 0) {
      return drive_failure(path, errno);
    }
    position += size_bytes;
    return {};
  };
  while (overwrites && position < file_bytes) SLUICE_TRY(write(kTransferBytes));

  ::prctl(PR_SET_TIMERSLACK, 1UL);
  Histogram times;
  const Clock::time_point start = Clock::now();
  const auto due = [&](std::uint64_t batch) {
    return start + schedule.interval.value_or(Nanoseconds(0)) * static_cast<std::int64_t>(batch);
  };
  std::uint64_t batch = 0;
  for (; batch < schedule.max_batches && !stop_requested() &&
         std::max(due(batch), Clock::now()) < start + kProbeTime;) {
    std::this_thread::sleep_until(due(batch));
    const Clock::time_point began = Clock::now();
    std::uint64_t count = 1;
    while (schedule.interval && due(batch + count) <= began &&
           (count + 1) * schedule.batch_bytes <= most_bytes) {
      ++count;
    }
    SLUICE_TRY(write(in_whole_blocks(count * schedule.batch_bytes)));
    const Clock::time_point ended = Clock::now();
    for (; count > 0; --count, ++batch) times.add(ended - (schedule.interval ? due(batch) : began));
  }
  // Such times would be those of its backlog, and say nothing of the drive.
  constexpr auto kMaxBacklog = std::chrono::milliseconds(50);
  if (schedule.interval && !stop_requested() && due(batch) + kMaxBacklog < Clock::now()) {
    return fail(
        "the drive alone is not measured: one write at a time cannot keep up with this rate");
  }
  return times;
}

Outcome<double> drive_read_rate(std::span<const fs::path> files) {
  const std::vector<Stretch> stretches = stretches_of(files);
  const auto read = [&](std::uint64_t number, char* buffer) -> ssize_t {
    // Opened for each read, since the files may be more than there are descriptors.
    const Outcome<io::Descriptor> file = open_direct(*stretches[number].path, O_RDONLY);
    if (!file) return -1;
    return ::pread(file->number(), buffer, kTransferBytes,
                   static_cast<off_t>(stretches[number].position));
  };
  return rate_of(files.front().parent_path(), stretches.size(), read, [] { return 0; });
}

Outcome<Histogram> drive_read_times(std::span<const fs::path> files, std::uint64_t count) {
  constexpr std::uint64_t kChunkBytes = std::uint64_t{16} << 10;
  const std::vector<Stretch> stretches = stretches_of(files);
  const TransferBuffer buffer(kChunkBytes);
  std::minstd_rand random;
  Histogram times;
  const Clock::time_point end = Clock::now() + kProbeTime;
  while (!stretches.empty() && times.count() < count && !stop_requested() && Clock::now() < end) {
    const Stretch& stretch = stretches[random() % stretches.size()];
    const io::Descriptor file = SLUICE_TRY(open_direct(*stretch.path, O_RDONLY));
    const std::uint64_t position =
        stretch.position + random() % stretch.size_bytes / kChunkBytes * kChunkBytes;
    const Clock::time_point began = Clock::now();
    if (::pread(file.number(), buffer.data(), kChunkBytes, static_cast<off_t>(position)) < 0) {
      return drive_failure(*stretch.path, errno);
    }
    times.add(Clock::now() - began);
  }
  return times;
}

}  // namespace sluice::cli::perf
