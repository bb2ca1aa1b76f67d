#include "engine/directory/writer_lock.h"

#include <unistd.h>

#include "engine/base/errors.h"
#include "engine/directory/files.h"

namespace sluice::engine {
namespace {

// A writer locks as many bytes, from the first, as its process id. Any two such locks overlap, and
// whoever is refused learns the id from the kernel: nothing is written, so nothing can be stale.
constexpr io::ByteRange kFirstByte{.position = 0, .size_bytes = 1};
constexpr io::ByteRange kPublishing{.position = std::uint64_t{1} << 40, .size_bytes = 1};
constexpr io::ByteRange kBriefly{.position = kPublishing.position + 1, .size_bytes = 1};
constexpr io::ByteRange kEveryLock{.position = 0, .size_bytes = kBriefly.position + 1};

}  // namespace

Result<WriterLock> WriterLock::acquire(io::Runtime& runtime, const Layout& layout, Tenure tenure) {
  WriterLock lock(SLUICE_TRY(
      runtime.disk().open(layout.file(Layout::kLock), io::Access::kCreate, io::Caching::kCached)));
  io::File& file = *lock.file_;
  std::optional<io::ByteRange> held;
  // The holder may let go between any two of these calls.
  for (int tries = 0; tries < kLockTries; ++tries) {
    if ((tenure == Tenure::kLasting || SLUICE_TRY(file.try_lock(kBriefly))) &&
        SLUICE_TRY(file.try_lock({0, static_cast<std::uint64_t>(::getpid())}))) {
      return lock;
    }
    const bool held_briefly = SLUICE_TRY(file.find_lock(kBriefly)).has_value();
    held = SLUICE_TRY(file.find_lock(kFirstByte));
    if (held && !held_briefly) break;
    pause_between_lock_tries(runtime);
  }
  return fail(ErrorCode::kInUse,
              layout.directory() + " is in use by a writer" +
                  (held ? " with pid " + std::to_string(held->size_bytes) : "") +
                  "; a stream has one at a time, so wait for it to end, or open it read-only");
}

WriterLock::~WriterLock() {
  // Closing alone would leave the locks with any child that was forked meanwhile.
  if (file_) std::ignore = file_->unlock(kEveryLock);
}

Result<> WriterLock::begin_publishing() {
  SLUICE_TRY(file_->try_lock(kPublishing));
  return {};
}

Result<bool> WriterProbe::publishing() {
  const std::scoped_lock lock(mutex_);
  if (!file_) file_ = SLUICE_TRY(open_if_present(disk_, path_));
  return file_ && SLUICE_TRY(file_->find_lock(kPublishing));
}

}  // namespace sluice::engine
