#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <thread>

#include "io/mailbox.h"
#include "io/runtime.h"

namespace sluice::io {

// A Worker on a thread of its own, which sleeps in its queue when it has nothing to do.
class ThreadWorker final : public Worker {
 public:
  using SetUp = std::function<Result<std::unique_ptr<Queue>>()>;

  // What it does when it has neither a task nor I/O.
  enum class Idle { kSleep, kPollIfItPays };

  // Runs `set_up` on the new thread, and returns once it has.
  static Result<std::unique_ptr<ThreadWorker>> start(const char* name, const SetUp& set_up,
                                                     Idle idle = Idle::kSleep);

  explicit ThreadWorker(Event wake) : wake_(std::move(wake)) {}
  ~ThreadWorker() override { stop(); }

  void post(Task task) override;
  void post_after(Duration delay, Task task) override;
  Queue& queue() override { return *queue_; }

  // Ends the thread once its I/O is done. Tasks may still be posted, but never run.
  void stop();

  static bool on_any_worker();

 private:
  void run(Idle idle);
  void poll_inbox() const;

  Event wake_;
  Mailbox<Task> inbox_;
  std::atomic<bool> sleeping_ = false;
  std::thread thread_;

  // Used on the thread alone.
  std::unique_ptr<Queue> queue_;
  std::multimap<Deadline, Task> timers_;
  bool stopping_ = false;
};

}  // namespace sluice::io
