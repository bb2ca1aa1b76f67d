#include "tests/simulation/simulated_runtime.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <utility>

namespace sluice::test {
namespace {

constexpr int kMaxStepsInOneWait = 1'000'000;

}  // namespace

SimulatedRuntime::SimulatedRuntime(Dice& dice, SimulatedDisk& disk, SimulatedClocks& clocks,
                                   std::size_t worker_count)
    : dice_(dice), disk_(disk), clocks_(clocks), worker_count_(worker_count) {
  for (std::size_t number = 0; number < 2 * worker_count + 2; ++number) {
    auto& thread = threads_.emplace_back(std::make_unique<Thread>(uptime_, disk.make_queue()));
    thread->task_weight = dice.pick<std::uint64_t>({1, 10, 100});
    thread->request_weight = dice.pick<std::uint64_t>({1, 10, 100});
  }
}

// Each kind has two threads, made when they are first needed.
io::Result<> SimulatedRuntime::run_errand(io::Errand kind, io::Task task) {
  const std::size_t first = 2 * worker_count_ + 2;
  while (threads_.size() < first + 4) {
    threads_.push_back(std::make_unique<Thread>(uptime_, disk_.make_queue()));
    threads_.back()->task_weight = dice_.pick<std::uint64_t>({1, 10, 100});
  }
  threads_[first + (kind == io::Errand::kFetch ? 0 : 2) + dice_.below(2)]->post(std::move(task));
  return {};
}

bool SimulatedRuntime::step() {
  Thread* chosen = nullptr;
  bool chose_task = false;
  std::uint64_t total_weight = 0;
  const auto consider = [&](Thread& thread, bool task, std::uint64_t weight) {
    total_weight += weight;
    if (dice_.below(total_weight) >= weight) return;
    chosen = &thread;
    chose_task = task;
  };
  for (const auto& thread : threads_) {
    if (!thread->tasks.empty()) consider(*thread, true, thread->task_weight);
    if (!thread->requests->idle()) consider(*thread, false, thread->request_weight);
  }
  if (chosen == nullptr) return false;

  stepping_ = true;
  if (chose_task) {
    io::Task task = std::move(chosen->tasks.front());
    chosen->tasks.pop_front();
    task();
  } else {
    chosen->requests->finish_one();
  }
  stepping_ = false;
  return true;
}

bool SimulatedRuntime::has_work() const {
  return std::ranges::any_of(threads_, [](const auto& thread) {
    return !thread->tasks.empty() || !thread->requests->idle();
  });
}

void SimulatedRuntime::pass_time(io::Duration duration) {
  uptime_ += duration;
  clocks_.wall += duration;
  clocks_.uptime.elapsed += duration;
  for (const auto& thread : threads_) {
    auto& timers = thread->timers;
    while (!timers.empty() && timers.begin()->first <= uptime_) {
      thread->post(std::move(timers.extract(timers.begin()).mapped()));
    }
  }
}

bool SimulatedRuntime::wait(io::Latch& latch, io::Deadline deadline) {
  for (int steps = 0; !latch.is_open(); ++steps) {
    if (!stepping_ && steps < kMaxStepsInOneWait && step()) continue;
    if (deadline != io::kNever) return false;
    // An exception would be caught at the API, and taken for a lack of memory.
    std::cerr << "the engine is stuck\n";
    std::abort();
  }
  return true;
}

}  // namespace sluice::test
