#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "io/runtime.h"
#include "tests/simulation/simulated_disk.h"
#include "tests/support/dice.h"

namespace sluice::test {

// A machine's clocks, which outlive its processes.
struct SimulatedClocks {
  void reboot() { uptime = {uptime.boot_id + 1, {}}; }

  io::Duration wall = std::chrono::hours(500'000);
  io::Uptime uptime;
};

// All of an engine's threads and their I/O, interleaved on the caller's thread by the dice.
class SimulatedRuntime final : public io::Runtime {
 public:
  SimulatedRuntime(Dice& dice, SimulatedDisk& disk, SimulatedClocks& clocks,
                   std::size_t worker_count);

  // Runs one task or finishes one request. False if there was none; timers wait for pass_time.
  bool step();
  bool has_work() const;
  // Moves the clocks on, and makes the timers that are due ready to run.
  void pass_time(io::Duration duration);

  io::Disk& disk() override { return disk_; }
  std::size_t worker_count() const override { return worker_count_; }
  io::Worker& worker(std::size_t index) override { return *threads_[index]; }
  io::Worker& housekeeper(std::size_t index) override { return *threads_[worker_count_ + index]; }
  io::Worker& publisher() override { return *threads_[2 * worker_count_]; }
  io::Worker& maintainer() override { return *threads_[2 * worker_count_ + 1]; }
  bool on_own_thread() const override { return stepping_; }
  io::Result<> run_errand(io::Errand kind, io::Task task) override;
  std::unique_ptr<io::Queue> make_queue() override { return disk_.make_queue(); }
  // Aborts if the engine is stuck.
  bool wait(io::Latch& latch, io::Deadline deadline) override;
  std::chrono::sys_time<std::chrono::nanoseconds> now() override {
    return std::chrono::sys_time<std::chrono::nanoseconds>(clocks_.wall);
  }
  io::Uptime uptime() override { return clocks_.uptime; }
  std::uint64_t random() override { return dice_.any(); }

 private:
  struct Thread final : io::Worker {
    Thread(const io::Duration& the_uptime, std::unique_ptr<SimulatedQueue> the_queue)
        : uptime(the_uptime), requests(std::move(the_queue)) {}
    void post(io::Task task) override { tasks.push_back(std::move(task)); }
    void post_after(io::Duration delay, io::Task task) override {
      timers.emplace(uptime + delay, std::move(task));
    }
    io::Queue& queue() override { return *requests; }

    const io::Duration& uptime;
    std::unique_ptr<SimulatedQueue> requests;
    std::deque<io::Task> tasks;
    std::multimap<io::Duration, io::Task> timers;
    // How often each is chosen, so that in some schedules a thread or its device lags far behind.
    std::uint64_t task_weight = 1;
    std::uint64_t request_weight = 1;
  };

  Dice& dice_;
  SimulatedDisk& disk_;
  SimulatedClocks& clocks_;
  io::Duration uptime_{};
  const std::size_t worker_count_;
  std::vector<std::unique_ptr<Thread>> threads_;
  bool stepping_ = false;
};

}  // namespace sluice::test
