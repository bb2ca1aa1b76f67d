#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "io/linux_disk.h"
#include "io/thread_runtime.h"
#include "sluice/record.h"

namespace sluice::test {

// The real runtime on the real disk, for a test to override a part of.
class RealRuntime : public io::Runtime {
 public:
  explicit RealRuntime(io::Backend backend = io::Backend::kUringIfAllowed,
                       std::vector<int> cpus = {})
      : owned_(io::ThreadRuntime::start(std::make_unique<io::LinuxDisk>(), backend, std::move(cpus))
                   .value()) {}

  io::Disk& disk() override { return real_->disk(); }
  std::size_t worker_count() const override { return real_->worker_count(); }
  io::Worker& worker(std::size_t index) override { return real_->worker(index); }
  io::Worker& housekeeper(std::size_t index) override { return real_->housekeeper(index); }
  io::Worker& publisher() override { return real_->publisher(); }
  io::Worker& maintainer() override { return real_->maintainer(); }
  bool on_own_thread() const override { return real_->on_own_thread(); }
  io::Result<> run_errand(io::Errand kind, io::Task task) override {
    return real_->run_errand(kind, std::move(task));
  }
  std::unique_ptr<io::Queue> make_queue() override { return real_->make_queue(); }
  bool wait(io::Latch& latch, io::Deadline until) override { return real_->wait(latch, until); }
  Time now() override { return real_->now(); }
  io::Uptime uptime() override { return real_->uptime(); }
  std::uint64_t random() override { return real_->random(); }

 protected:
  // Its threads call the overrides, so each destructor calls this first.
  void stop_threads() { owned_.reset(); }

 private:
  std::unique_ptr<io::Runtime> owned_;
  io::Runtime* const real_ = owned_.get();  // Still set while the threads stop.
};

}  // namespace sluice::test
