#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "io/runtime.h"

namespace sluice::io {

// Runs tasks that block, on threads that it starts only when all that it has are busy.
// Threads: any number of callers at once.
class TaskPool {
 public:
  // Its threads are nicer than their starter by `niceness`.
  TaskPool(const char* name, std::size_t max_threads, int niceness)
      : name_(name), max_threads_(max_threads), niceness_(niceness) {}
  TaskPool(const TaskPool&) = delete;
  TaskPool& operator=(const TaskPool&) = delete;
  ~TaskPool() { stop(); }

  // Fails only if it has no thread, and cannot start one.
  Result<> post(Task task);
  // Waits for the tasks that are running. No other will run.
  void stop();

 private:
  void run();

  const char* const name_;
  const std::size_t max_threads_;
  const int niceness_;

  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<Task> tasks_;
  std::vector<std::thread> threads_;
  std::size_t idle_threads_ = 0;
  bool stopping_ = false;
};

}  // namespace sluice::io
