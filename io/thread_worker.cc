#include "io/thread_worker.h"

#include <chrono>
#include <utility>

#include "io/thread.h"

namespace sluice::io {
namespace {

using Clock = std::chrono::steady_clock;

// About twice what waking a thread costs, when its CPU has gone to sleep too.
constexpr std::chrono::microseconds kPollTime{50};

thread_local const ThreadWorker* this_threads_worker = nullptr;

void run_task(Task task) {
  try {
    task();
  } catch (const std::bad_alloc&) {
    return;  // See Worker.
  }
}

}  // namespace

Result<std::unique_ptr<ThreadWorker>> ThreadWorker::start(const char* name, const SetUp& set_up,
                                                          Idle idle) {
  auto worker = std::make_unique<ThreadWorker>(SLUICE_TRY(Event::make()));
  Latch ready;
  Result<> outcome;
  worker->thread_ = SLUICE_TRY(start_thread(name, [&, idle, self = worker.get()] {
    this_threads_worker = self;
    auto queue = insist(set_up);
    if (!queue) outcome = std::unexpected(std::move(queue.error()));
    ready.open();
    if (!queue) return;
    self->queue_ = std::move(*queue);
    self->run(idle);
  }));
  ready.wait(kNever);
  SLUICE_TRY(outcome);
  return worker;
}

void ThreadWorker::post(Task task) {
  inbox_.push(std::move(task));
  // A completion that posts comes from within the wait, which is over.
  if (this_threads_worker != this && sleeping_.load() && sleeping_.exchange(false)) wake_.set();
}

void ThreadWorker::post_after(Duration delay, Task task) {
  insist([&] { timers_.emplace(deadline_after(delay), std::move(task)); });
}

void ThreadWorker::stop() {
  if (!thread_.joinable()) return;
  post([this] { stopping_ = true; });
  thread_.join();
}

bool ThreadWorker::on_any_worker() { return this_threads_worker != nullptr; }

// A caller that waits for each confirm sends its next batch within microseconds.
void ThreadWorker::poll_inbox() const {
  for (const Deadline end = Clock::now() + kPollTime; inbox_.empty() && Clock::now() < end;) {
    std::this_thread::yield();  // That caller may need this CPU.
  }
}

void ThreadWorker::run(Idle idle) {
  bool polling_pays = false;
  while (true) {
    inbox_.drain(run_task);
    while (!timers_.empty() && timers_.begin()->first <= Clock::now()) {
      run_task(std::move(timers_.extract(timers_.begin()).mapped()));
    }
    if (stopping_) break;

    const bool may_poll = idle == Idle::kPollIfItPays && queue_->idle() && inbox_.empty();
    const Deadline idle_since = may_poll ? Clock::now() : Deadline();
    if (may_poll && polling_pays) poll_inbox();
    sleeping_.store(true);
    if (inbox_.empty()) {
      queue_->wait(&wake_, timers_.empty() ? kNever : timers_.begin()->first);
      sleeping_.store(false);
    } else {
      sleeping_.store(false);
      queue_->poll();
    }
    if (may_poll) polling_pays = Clock::now() - idle_since < 2 * kPollTime;
  }
  // Requests can fail when the thread that submitted them exits.
  queue_->drain();
  timers_.clear();
  queue_.reset();
}

}  // namespace sluice::io
