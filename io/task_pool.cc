#include "io/task_pool.h"

#include <unistd.h>

#include <tuple>
#include <utility>

#include "io/thread.h"

namespace sluice::io {

Result<> TaskPool::post(Task task) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) return {};
  if (tasks_.size() >= idle_threads_ && threads_.size() < max_threads_) {
    insist([&] { threads_.reserve(max_threads_); });
    Result<std::thread> thread = start_thread(name_, [this] { run(); });
    if (!thread && threads_.empty()) return std::unexpected(std::move(thread).error());
    if (thread) threads_.push_back(*std::move(thread));
  }
  insist([&] { tasks_.push_back(std::move(task)); });
  has_news_.notify_one();
  return {};
}

void TaskPool::stop() {
  if (const std::scoped_lock lock(mutex_); std::exchange(stopping_, true)) return;
  has_news_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void TaskPool::run() {
  // On Linux, this is of the thread alone.
  std::ignore = ::nice(niceness_);
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_threads_;
    has_news_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
    --idle_threads_;
    if (stopping_) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, {})();
    lock.lock();
  }
}

}  // namespace sluice::io
