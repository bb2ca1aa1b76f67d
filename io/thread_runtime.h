#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "io/runtime.h"
#include "io/task_pool.h"
#include "io/thread_worker.h"

namespace sluice::io {

enum class Backend { kUringIfAllowed, kUring, kPosix };

// The likely causes of an error from make_uring_queue.
std::string why_no_uring(const Error& error);

// The real Runtime.
class ThreadRuntime final : public Runtime {
 public:
  // Pins a worker to each of `cpus`, or with none, to each CPU that this thread may run on, as
  // far as the cgroup's CPU quota goes.
  static Result<std::unique_ptr<ThreadRuntime>> start(std::shared_ptr<Disk> disk, Backend backend,
                                                      std::vector<int> cpus);
  ~ThreadRuntime() override;

  bool uses_uring() const { return uses_uring_; }
  const std::vector<int>& cpus() const { return cpus_; }
  // Each fallback taken so far, with its reason.
  std::vector<std::string> notices() const;

  Disk& disk() override { return *disk_; }
  std::size_t worker_count() const override { return cpus_.size(); }
  Worker& worker(std::size_t index) override { return *threads_[index]; }
  Worker& housekeeper(std::size_t index) override;
  Worker& publisher() override { return *threads_[cpus_.size()]; }
  Worker& maintainer() override { return *threads_[cpus_.size() + 1]; }
  bool on_own_thread() const override { return ThreadWorker::on_any_worker(); }
  Result<> run_errand(Errand kind, Task task) override {
    return (kind == Errand::kFetch ? fetchers_ : uploaders_).post(std::move(task));
  }
  std::unique_ptr<Queue> make_queue() override;
  bool wait(Latch& latch, Deadline deadline) override { return latch.wait(deadline); }
  std::chrono::sys_time<std::chrono::nanoseconds> now() override;
  Uptime uptime() override;
  std::uint64_t random() override;

 private:
  ThreadRuntime() = default;

  Result<std::unique_ptr<Queue>> set_up_worker(int cpu, Backend backend,
                                               const std::vector<int>& allowed_cpus);
  void note(std::string notice);

  std::shared_ptr<Disk> disk_;
  bool uses_uring_ = false;
  std::vector<int> cpus_;
  // The workers, then the publisher, the maintainer and the housekeepers.
  std::vector<std::unique_ptr<ThreadWorker>> threads_;
  TaskPool fetchers_{"sluice-fetch", 32, 0};
  TaskPool uploaders_{"sluice-upload", 8, 10};

  mutable std::mutex notices_mutex_;
  std::vector<std::string> notices_;
};

}  // namespace sluice::io
