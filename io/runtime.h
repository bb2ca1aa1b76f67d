// Threads, clocks and chance: with Disk and Queue, all that the engine takes from outside. The
// tests replace them to run the whole engine on one thread, from a seed.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "io/disk.h"
#include "io/event.h"
#include "io/insist.h"
#include "io/queue.h"

namespace sluice::io {

using Task = SureFunction<void()>;

// Runs tasks one at a time, in the order they were posted. One that runs out of memory is dropped,
// so a task that others wait for must see to that itself.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  // From any thread, without a lock.
  virtual void post(Task task) = 0;

  // These two only from the worker's own tasks.
  // The task is dropped if the runtime stops first.
  virtual void post_after(Duration delay, Task task) = 0;
  virtual Queue& queue() = 0;
};

// How long this machine has been up, time asleep included. Nobody can set it.
struct Uptime {
  std::uint64_t boot_id = 0;  // Two uptimes can be compared only if this is the same.
  Duration elapsed{};
};

// Work that waits for a network. Each kind has threads of its own, so neither holds up the other.
enum class Errand { kFetch, kUpload };

class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  // Drops the tasks that have not run. Not from one of its own threads.
  virtual ~Runtime() = default;

  virtual Disk& disk() = 0;

  // Workers are pinned, and their tasks never block.
  virtual std::size_t worker_count() const = 0;
  virtual Worker& worker(std::size_t index) = 0;
  // Makes the blocking calls that worker `index` needs.
  virtual Worker& housekeeper(std::size_t index) = 0;
  // For short blocking calls that must not wait behind a flush.
  virtual Worker& publisher() = 0;
  // For long jobs that nothing waits for.
  virtual Worker& maintainer() = 0;
  virtual bool on_own_thread() const = 0;
  // Errands run side by side, and must not throw. Fails if no thread can be started.
  virtual Result<> run_errand(Errand kind, Task task) = 0;

  // For a host's thread to read with.
  virtual std::unique_ptr<Queue> make_queue() = 0;
  // Waits on a host's thread. False if the deadline came first.
  virtual bool wait(Latch& latch, Deadline deadline) = 0;

  // The wall clock, which may step either way.
  virtual std::chrono::sys_time<std::chrono::nanoseconds> now() = 0;
  virtual Uptime uptime() = 0;
  virtual std::uint64_t random() = 0;
};

}  // namespace sluice::io
