#include "io/thread_runtime.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <fstream>
#include <random>
#include <sstream>
#include <utility>

#include "io/checksum.h"
#include "io/cpu_set.h"
#include "io/process_limits.h"

namespace sluice::io {
namespace {

constexpr std::size_t kMaxHousekeepers = 4;
constexpr std::size_t kOtherThreads = 2;  // The publisher and the maintainer.

bool memlock_forbids_registering() {
  constexpr std::uint64_t kRoomForOneBuffer = std::uint64_t{4} << 20;
  return memlock_limit_bytes().value_or(kRoomForOneBuffer) < kRoomForOneBuffer;
}

}  // namespace

std::string why_no_uring(const Error& error) {
  std::string reason = "cannot " + error.action + ": " + describe(error.number);
  if (error.number == EPERM || error.number == EACCES) {
    reason += "; a seccomp filter, as in Docker, or the sysctl kernel.io_uring_disabled forbids it";
  } else if (error.number == ENOSYS) {
    reason += "; a seccomp filter hides it, or the kernel is older than 5.13";
  } else if (error.number == ENOMEM) {
    reason += "; the memlock limit, ulimit -l, may be too low";
  }
  return reason;
}

Result<std::unique_ptr<ThreadRuntime>> ThreadRuntime::start(std::shared_ptr<Disk> disk,
                                                            Backend backend,
                                                            std::vector<int> cpus) {
  CpuSet mask;
  if (::sched_getaffinity(0, mask.size_bytes(), mask.data()) != 0) {
    return fail(errno, "find the allowed CPUs");
  }
  const std::vector<int> allowed_cpus = mask.cpus();

  std::unique_ptr<ThreadRuntime> runtime(new ThreadRuntime);
  runtime->disk_ = std::move(disk);
  runtime->cpus_ = std::move(cpus);
  if (runtime->cpus_.empty()) {
    // Workers beyond the quota would use it up early, and all would stall until its next period.
    runtime->cpus_ =
        choose_cpus(allowed_cpus, cpu_quota().value_or(allowed_cpus.size()), ::sched_getcpu());
  }
  runtime->uses_uring_ = backend != Backend::kPosix;
  for (const int cpu : runtime->cpus_) {
    runtime->threads_.push_back(SLUICE_TRY(ThreadWorker::start(
        "sluice-worker", [&] { return runtime->set_up_worker(cpu, backend, allowed_cpus); },
        ThreadWorker::Idle::kPollIfItPays)));
  }
  if (runtime->uses_uring_ && memlock_forbids_registering()) {
    runtime->note("large I/O buffers are not registered: the memlock limit, ulimit -l, is too low");
  }

  std::vector names = {"sluice-publish", "sluice-maintain"};
  names.resize(kOtherThreads + std::min(runtime->cpus_.size(), kMaxHousekeepers), "sluice-house");
  for (const char* name : names) {
    runtime->threads_.push_back(SLUICE_TRY(ThreadWorker::start(name, make_posix_queue)));
  }
  return runtime;
}

ThreadRuntime::~ThreadRuntime() {
  // They post to each other, so all stop before any goes.
  for (const auto& thread : threads_) thread->stop();
  uploaders_.stop();
  fetchers_.stop();
}

Result<std::unique_ptr<Queue>> ThreadRuntime::set_up_worker(int cpu, Backend backend,
                                                            const std::vector<int>& allowed_cpus) {
  CpuSet mask(std::span(&cpu, 1));
  if (::sched_setaffinity(0, mask.size_bytes(), mask.data()) != 0) {
    note("the worker for CPU " + std::to_string(cpu) + " is not pinned: " +
         (errno == EINVAL ? "this process may not use that CPU" : describe(errno)));
  }
  if (!uses_uring_) return make_posix_queue();

  auto queue = make_uring_queue(Issuer::kThisThread, allowed_cpus);
  if (queue || backend == Backend::kUring) return queue;
  // Workers that have a ring by now keep it.
  uses_uring_ = false;
  note("using the posix back end in place of io_uring (" + why_no_uring(queue.error()) + ")");
  return make_posix_queue();
}

Worker& ThreadRuntime::housekeeper(std::size_t index) {
  const std::size_t first = cpus_.size() + kOtherThreads;
  return *threads_[first + index % (threads_.size() - first)];
}

std::unique_ptr<Queue> ThreadRuntime::make_queue() {
  if (uses_uring_) {
    auto queue = make_uring_queue(Issuer::kAnyThread, {});
    if (queue) return std::move(*queue);
    note("a reader uses the posix back end in place of io_uring (" + why_no_uring(queue.error()) +
         ")");
  }
  return make_posix_queue();
}

std::chrono::sys_time<std::chrono::nanoseconds> ThreadRuntime::now() {
  return std::chrono::system_clock::now();
}

Uptime ThreadRuntime::uptime() {
  // A time namespace shifts the clock, so each shift counts as a boot of its own. Where the boot
  // cannot be told, each process does.
  static const std::uint64_t boot_id = [this] {
    std::ostringstream identity;
    identity << std::ifstream("/proc/sys/kernel/random/boot_id").rdbuf();
    if (!identity) return random();
    identity << std::ifstream("/proc/self/timens_offsets").rdbuf();
    return checksum(identity.view(), 0);
  }();
  // From the kernel itself: libraries that fake the date, such as libfaketime, move all of libc's
  // clocks with it.
  timespec now{};
  ::syscall(SYS_clock_gettime, CLOCK_BOOTTIME, &now);
  return {boot_id, std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec)};
}

std::uint64_t ThreadRuntime::random() {
  // Making one asks the CPU what it can do, which is slow in a virtual machine.
  thread_local std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

std::vector<std::string> ThreadRuntime::notices() const {
  std::vector<std::string> all = disk_->notices();
  const std::scoped_lock lock(notices_mutex_);
  all.insert(all.begin(), notices_.begin(), notices_.end());
  return all;
}

void ThreadRuntime::note(std::string notice) {
  const std::scoped_lock lock(notices_mutex_);
  if (std::ranges::find(notices_, notice) == notices_.end()) notices_.push_back(std::move(notice));
}

}  // namespace sluice::io
