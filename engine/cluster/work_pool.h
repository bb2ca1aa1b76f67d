#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/cluster/protocol/surroundings.h"
#include "sluice/error.h"

namespace sluice::cluster {

// The thread takes no signal, so that the host's handlers run only on its own threads. `name` has
// at most 15 bytes.
[[nodiscard]] Result<std::thread> start_named_thread(const char* name, Task body);

// Threads that take tasks in order.
// Threads: run is for any, and the others for the owner.
class WorkPool {
 public:
  WorkPool() = default;
  WorkPool(const WorkPool&) = delete;
  WorkPool& operator=(const WorkPool&) = delete;
  ~WorkPool() { finish(); }

  [[nodiscard]] Result<> start(const char* name, std::size_t threads);
  void run(Task task);
  // Returns once every task has run. Later ones never do.
  void finish();

 private:
  Task wait_for_task();

  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<Task> tasks_;
  bool is_finishing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace sluice::cluster
