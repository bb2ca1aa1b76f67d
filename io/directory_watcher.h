#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "io/disk.h"
#include "io/event.h"

namespace sluice::io {

// Serves every watch of a LinuxDisk with one thread and one inotify instance. A directory that the
// kernel will not watch, because the user has run out of instances or watches, is polled until it
// will. Callbacks run one at a time, so a slow one delays the others.
// Threads: any number of callers at once.
class DirectoryWatcher : public std::enable_shared_from_this<DirectoryWatcher> {
 public:
  static Result<std::shared_ptr<DirectoryWatcher>> start();
  // Not from a callback.
  ~DirectoryWatcher();

  // As Disk::watch. The Watch keeps this alive.
  std::unique_ptr<Watch> watch(std::string directory, std::function<void()> on_change);

  // Why some directory had to be polled; empty if none had.
  std::string why_polling() const;

 private:
  class Subscription;
  using Id = std::uint64_t;
  static constexpr Id kNobody = 0;
  static constexpr int kUnwatched = -1;

  struct Subscriber {
    std::string directory;
    std::shared_ptr<const std::function<void()>> on_change;
    int watch_number = kUnwatched;  // inotify's. Those of one directory share it.
    Deadline next_look = kNever;
    std::size_t looks_since_close = 0;
  };

  explicit DirectoryWatcher(Event wake) : wake_(std::move(wake)) {}

  void unsubscribe(Id id);

  // These run on the thread.
  void run();
  bool wait_for_work();
  std::set<Id> take_events();
  std::set<Id> take_due_looks();
  void poll_unwatched();
  void call(const std::set<Id>& ids);

  // These need mutex_.
  bool attach(Id id);
  void note_event(int watch_number, std::uint32_t mask, std::set<Id>& changed);
  void plan_look(Id id, std::size_t looks_since_close);

  const Event wake_;
  std::thread thread_;

  mutable std::mutex mutex_;
  std::condition_variable call_returned_;
  Descriptor inotify_;
  std::map<Id, Subscriber> subscribers_;
  std::map<int, std::set<Id>> by_watch_number_;
  std::set<std::pair<Deadline, Id>> looks_;
  std::set<Id> polled_;
  Deadline next_poll_;
  Deadline next_attach_;
  Id last_id_ = kNobody;
  Id being_called_ = kNobody;
  bool stopping_ = false;
  std::string why_polling_;
};

}  // namespace sluice::io
