#include "tests/engine/steered_engine.h"

#include <memory>
#include <stdexcept>
#include <utility>

#include "engine/api/states.h"
#include "tests/support/real_runtime.h"
#include "tests/support/records.h"

namespace sluice::test {
namespace {

class TaskDropper final : public io::Worker {
 public:
  void post(io::Task /*task*/) override {}
  void post_after(io::Duration /*delay*/, io::Task /*task*/) override {}
  io::Queue& queue() override { throw std::logic_error("no task runs here"); }
};

class SteeredRuntime final : public RealRuntime {
 public:
  SteeredRuntime(const SteeredClock& clock, Background background, const EngineOptions& options)
      : RealRuntime(options.io_backend == IoBackend::kPosix ? io::Backend::kPosix
                                                            : io::Backend::kUringIfAllowed,
                    options.cpus),
        clock_(clock),
        background_(background) {}
  ~SteeredRuntime() override { stop_threads(); }

  Time now() override { return clock_.now(); }
  io::Uptime uptime() override { return clock_.uptime(); }
  io::Worker& maintainer() override {
    return background_ == Background::kOn ? RealRuntime::maintainer() : dropper_;
  }

 private:
  const SteeredClock& clock_;
  Background background_;
  TaskDropper dropper_;
};

}  // namespace

Engine start_steered(const SteeredClock& clock, Background background,
                     const EngineOptions& options) {
  constexpr std::size_t kMaxOpenFiles = 256;
  return engine::make_engine(std::make_unique<SteeredRuntime>(clock, background, options), options,
                             kMaxOpenFiles, [] { return EngineInfo{}; });
}

}  // namespace sluice::test
