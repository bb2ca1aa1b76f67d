#include "engine/cluster/work_pool.h"

#include <pthread.h>

#include <csignal>
#include <exception>
#include <string>
#include <utility>

#include "engine/cluster/failure.h"
#include "io/support/try.h"

namespace sluice::cluster {

Result<std::thread> start_named_thread(const char* name, Task body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  Result<std::thread> thread;
  try {
    thread = std::thread([name, body = std::move(body)]() mutable {
      ::pthread_setname_np(::pthread_self(), name);
      body();
    });
  } catch (const std::exception& error) {
    thread =
        failure(ErrorCode::kNoResources, std::string("cannot start a thread: ") + error.what());
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

Result<> WorkPool::start(const char* name, std::size_t threads) {
  const auto work = [this] {
    while (Task task = wait_for_task()) task();
  };
  while (threads_.size() < threads) threads_.push_back(SLUICE_TRY(start_named_thread(name, work)));
  return {};
}

void WorkPool::run(Task task) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  has_news_.notify_one();
}

void WorkPool::finish() {
  {
    const std::scoped_lock lock(mutex_);
    is_finishing_ = true;
  }
  has_news_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

Task WorkPool::wait_for_task() {
  std::unique_lock lock(mutex_);
  has_news_.wait(lock, [this] { return is_finishing_ || !tasks_.empty(); });
  if (tasks_.empty()) return {};
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

}  // namespace sluice::cluster
