// With LD_PRELOAD, makes each flush take SLUICE_FLUSH_DELAY_US longer. It sees those of
// SLUICE_IO=posix, and not those of io_uring.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

namespace {

int flush_slowly(long call, int descriptor) {
  const char* const delay_us =
      std::getenv("SLUICE_FLUSH_DELAY_US");  // NOLINT(concurrency-mt-unsafe)
  if (delay_us != nullptr) ::usleep(static_cast<useconds_t>(std::strtoul(delay_us, nullptr, 10)));
  return static_cast<int>(::syscall(call, descriptor));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" int fsync(int descriptor) { return flush_slowly(SYS_fsync, descriptor); }
extern "C" int fdatasync(int descriptor) { return flush_slowly(SYS_fdatasync, descriptor); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
