#include "tests/engine/steered_engine.h"

#include <memory>
#include <stdexcept>
#include <utility>

#include "engine/api/states.h"
#include "io/linux_disk.h"
#include "io/thread_runtime.h"
#include "tests/support/records.h"

namespace sluice::test {
namespace {

class TaskDropper final : public io::Worker {
 public:
  void post(io::Task /*task*/) override {}
  void post_after(io::Duration /*delay*/, io::Task /*task*/) override {}
  io::Queue& queue() override { throw std::logic_error("no task runs here"); }
};

class SteeredRuntime final : public io::Runtime {
 public:
  SteeredRuntime(const SteeredClock& clock, Background background, const EngineOptions& options)
      : clock_(clock),
        background_(background),
        real_(io::ThreadRuntime::start(std::make_unique<io::LinuxDisk>(),
                                       options.io_backend == IoBackend::kPosix
                                           ? io::Backend::kPosix
                                           : io::Backend::kUringIfAllowed,
                                       options.cpus)
                  .value()) {}

  Time now() override { return clock_.now(); }
  io::Worker& maintainer() override {
    return background_ == Background::kOn ? real_->maintainer() : dropper_;
  }

  io::Disk& disk() override { return real_->disk(); }
  std::size_t worker_count() const override { return real_->worker_count(); }
  io::Worker& worker(std::size_t index) override { return real_->worker(index); }
  io::Worker& housekeeper(std::size_t index) override { return real_->housekeeper(index); }
  io::Worker& publisher() override { return real_->publisher(); }
  bool on_own_thread() const override { return real_->on_own_thread(); }
  std::unique_ptr<io::Queue> make_queue() override { return real_->make_queue(); }
  bool wait(io::Latch& latch, io::Deadline deadline) override {
    return real_->wait(latch, deadline);
  }
  std::uint64_t random() override { return real_->random(); }

 private:
  const SteeredClock& clock_;
  Background background_;
  TaskDropper dropper_;
  std::unique_ptr<io::ThreadRuntime> real_;
};

}  // namespace

Engine start_steered(const SteeredClock& clock, Background background,
                     const EngineOptions& options) {
  constexpr std::size_t kMaxOpenFiles = 256;
  return engine::make_engine(std::make_unique<SteeredRuntime>(clock, background, options), options,
                             kMaxOpenFiles, [] { return EngineInfo{}; });
}

}  // namespace sluice::test
