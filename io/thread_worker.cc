#include "io/thread_worker.h"

#include <utility>

#include "io/thread.h"

namespace sluice::io {
namespace {

thread_local bool is_worker_thread = false;

}  // namespace

Result<std::unique_ptr<ThreadWorker>> ThreadWorker::start(const char* name, const SetUp& set_up) {
  auto worker = std::make_unique<ThreadWorker>(SLUICE_TRY(Event::make()));
  Latch ready;
  Result<> outcome;
  worker->thread_ = SLUICE_TRY(start_thread(name, [&, self = worker.get()] {
    is_worker_thread = true;
    auto queue = set_up();
    if (!queue) outcome = std::unexpected(queue.error());
    ready.open();
    if (!queue) return;
    self->queue_ = std::move(*queue);
    self->run();
  }));
  ready.wait(kNever);
  SLUICE_TRY(outcome);
  return worker;
}

void ThreadWorker::post(Task task) {
  inbox_.push(std::move(task));
  if (sleeping_.load() && sleeping_.exchange(false)) wake_.set();
}

void ThreadWorker::post_after(Duration delay, Task task) {
  timers_.emplace(deadline_after(delay), std::move(task));
}

void ThreadWorker::stop() {
  if (!thread_.joinable()) return;
  post([this] { stopping_ = true; });
  thread_.join();
}

bool ThreadWorker::on_any_worker() { return is_worker_thread; }

void ThreadWorker::run() {
  while (true) {
    inbox_.drain([](Task task) { task(); });
    while (!timers_.empty() && timers_.begin()->first <= std::chrono::steady_clock::now()) {
      timers_.extract(timers_.begin()).mapped()();
    }
    if (stopping_) break;

    sleeping_.store(true);
    if (inbox_.empty()) {
      queue_->wait(&wake_, timers_.empty() ? kNever : timers_.begin()->first);
      sleeping_.store(false);
    } else {
      sleeping_.store(false);
      queue_->poll();
    }
  }
  // Requests can fail when the thread that submitted them exits.
  queue_->drain();
  timers_.clear();
  queue_.reset();
}

}  // namespace sluice::io
