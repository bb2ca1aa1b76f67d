#include "io/directory_watcher.h"

#include <poll.h>
#include <sys/inotify.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <ctime>

#include "io/insist.h"
#include "io/support/bytes.h"
#include "io/thread.h"

namespace sluice::io {
namespace {

// The kernel reports a file closed before it drops the file's locks, and a busy machine may put
// long between the two. So a close is followed by a look after each of these pauses.
constexpr std::array kAfterCloseMs = {20, 80, 320, 1280};

// Polling rests this many times as long as it works, so that it takes half a percent of a CPU
// whether it has one directory or a thousand.
constexpr int kRestPerWork = 200;
constexpr Duration kShortestRest = std::chrono::milliseconds(10);
constexpr Duration kLongestRest = std::chrono::seconds(2);
constexpr Duration kAttachInterval = std::chrono::seconds(1);

Duration cpu_time_of_this_thread() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

std::string why_not_watched(int error_number) {
  if (error_number == EMFILE) return "fs.inotify.max_user_instances or ulimit -n is too low";
  if (error_number == ENOSPC) return "fs.inotify.max_user_watches is too low";
  return "inotify failed: " + describe(error_number);
}

}  // namespace

class DirectoryWatcher::Subscription final : public Watch {
 public:
  explicit Subscription(std::shared_ptr<DirectoryWatcher> watcher) : watcher_(std::move(watcher)) {}
  ~Subscription() override { watcher_->unsubscribe(id); }

  Id id = kNobody;

 private:
  std::shared_ptr<DirectoryWatcher> watcher_;
};

Result<std::shared_ptr<DirectoryWatcher>> DirectoryWatcher::start() {
  Event wake = SLUICE_TRY(Event::make());
  std::shared_ptr<DirectoryWatcher> watcher(new DirectoryWatcher(std::move(wake)));
  watcher->thread_ =
      SLUICE_TRY(start_thread("sluice-watch", [self = watcher.get()] { self->run(); }));
  return watcher;
}

DirectoryWatcher::~DirectoryWatcher() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.set();
  if (thread_.joinable()) thread_.join();
}

std::unique_ptr<Watch> DirectoryWatcher::watch(std::string directory,
                                               std::function<void()> on_change) {
  auto subscription = std::make_unique<Subscription>(shared_from_this());
  const std::scoped_lock lock(mutex_);
  const Id id = subscription->id = ++last_id_;
  subscribers_.emplace(
      id, Subscriber{std::move(directory),
                     std::make_shared<const std::function<void()>>(std::move(on_change))});
  if (!attach(id)) polled_.insert(id);
  wake_.set();
  return subscription;
}

std::string DirectoryWatcher::why_polling() const {
  const std::scoped_lock lock(mutex_);
  return why_polling_;
}

void DirectoryWatcher::unsubscribe(Id id) {
  decltype(subscribers_)::node_type leaving;  // Its callback is destroyed after the lock is free.
  std::unique_lock lock(mutex_);
  leaving = subscribers_.extract(id);
  if (leaving.empty()) return;
  polled_.erase(id);
  looks_.erase({leaving.mapped().next_look, id});
  const auto sharers = by_watch_number_.find(leaving.mapped().watch_number);
  if (sharers != by_watch_number_.end()) {
    sharers->second.erase(id);
    if (sharers->second.empty()) {
      ::inotify_rm_watch(inotify_.number(), sharers->first);
      by_watch_number_.erase(sharers);
    }
  }
  if (std::this_thread::get_id() == thread_.get_id()) return;
  call_returned_.wait(lock, [&] { return being_called_ != id; });
}

void DirectoryWatcher::run() {
  while (wait_for_work()) {
    bool is_repeated = false;
    insist([&] {
      std::set<Id> changed;
      // The events of a try that ran out of memory are lost.
      if (std::exchange(is_repeated, true)) {
        const std::scoped_lock lock(mutex_);
        note_event(kUnwatched, IN_Q_OVERFLOW, changed);
      }
      changed.merge(take_events());
      changed.merge(take_due_looks());
      call(changed);
      poll_unwatched();
    });
  }
}

// False once the watcher is stopping.
bool DirectoryWatcher::wait_for_work() {
  std::unique_lock lock(mutex_);
  if (stopping_) return false;
  Deadline deadline = looks_.empty() ? kNever : looks_.begin()->first;
  if (!polled_.empty()) deadline = std::min(deadline, next_poll_);
  std::array<pollfd, 2> wanted = {
      {{.fd = wake_.descriptor(), .events = POLLIN}, {.fd = inotify_.number(), .events = POLLIN}}};
  lock.unlock();

  const timespec left = time_until(deadline);
  ::ppoll(wanted.data(), wanted.size(), deadline == kNever ? nullptr : &left, nullptr);
  if (wanted[0].revents != 0) wake_.clear();
  return true;
}

std::set<DirectoryWatcher::Id> DirectoryWatcher::take_events() {
  const std::scoped_lock lock(mutex_);
  if (!inotify_.valid()) return {};
  std::array<char, 16384> bytes;
  const ssize_t count = ::read(inotify_.number(), bytes.data(), bytes.size());
  std::set<Id> changed;
  for (ssize_t at = 0; at < count;) {
    const char* const event = bytes.data() + at;
    note_event(load<std::int32_t>(event + offsetof(inotify_event, wd)),
               load<std::uint32_t>(event + offsetof(inotify_event, mask)), changed);
    at += static_cast<ssize_t>(sizeof(inotify_event) +
                               load<std::uint32_t>(event + offsetof(inotify_event, len)));
  }
  return changed;
}

void DirectoryWatcher::note_event(int watch_number, std::uint32_t mask, std::set<Id>& changed) {
  if ((mask & IN_Q_OVERFLOW) != 0) {  // Any event of any directory may have been lost.
    for (const auto& [id, subscriber] : subscribers_) {
      changed.insert(id);
      plan_look(id, 0);
    }
    return;
  }
  const auto sharers = by_watch_number_.find(watch_number);
  if (sharers == by_watch_number_.end()) return;
  const bool directory_gone = (mask & IN_IGNORED) != 0;
  for (const Id id : sharers->second) {
    changed.insert(id);
    if ((mask & IN_CLOSE_WRITE) != 0) plan_look(id, 0);
    if (directory_gone) subscribers_.at(id).watch_number = kUnwatched;
  }
  if (directory_gone) by_watch_number_.erase(sharers);
}

void DirectoryWatcher::plan_look(Id id, std::size_t looks_since_close) {
  Subscriber& subscriber = subscribers_.at(id);
  looks_.erase({subscriber.next_look, id});
  if (looks_since_close == kAfterCloseMs.size()) return;
  subscriber.looks_since_close = looks_since_close;
  subscriber.next_look =
      deadline_after(std::chrono::milliseconds(kAfterCloseMs[looks_since_close]));
  looks_.emplace(subscriber.next_look, id);
}

std::set<DirectoryWatcher::Id> DirectoryWatcher::take_due_looks() {
  const std::scoped_lock lock(mutex_);
  const Deadline now = std::chrono::steady_clock::now();
  std::set<Id> due;
  while (!looks_.empty() && looks_.begin()->first <= now) {
    const Id id = looks_.begin()->second;
    due.insert(id);
    plan_look(id, subscribers_.at(id).looks_since_close + 1);
  }
  return due;
}

void DirectoryWatcher::poll_unwatched() {
  std::unique_lock lock(mutex_);
  if (polled_.empty() || std::chrono::steady_clock::now() < next_poll_) return;
  const Duration cpu_before = cpu_time_of_this_thread();
  const std::set<Id> polled = polled_;
  if (std::chrono::steady_clock::now() >= next_attach_) {
    next_attach_ = deadline_after(kAttachInterval);
    for (const Id id : polled) {
      if (!attach(id)) continue;
      polled_.erase(id);
      plan_look(id, 0);  // A file may have been closed just now.
    }
  }
  lock.unlock();
  call(polled);
  const Duration work = cpu_time_of_this_thread() - cpu_before;
  lock.lock();
  next_poll_ = deadline_after(std::clamp(work * kRestPerWork, kShortestRest, kLongestRest));
}

bool DirectoryWatcher::attach(Id id) {
  Subscriber& subscriber = subscribers_.at(id);
  if (!inotify_.valid()) inotify_ = Descriptor(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (inotify_.valid()) {
    subscriber.watch_number = ::inotify_add_watch(inotify_.number(), subscriber.directory.c_str(),
                                                  IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE);
  }
  if (subscriber.watch_number == kUnwatched) {
    if (errno != ENOENT && why_polling_.empty()) why_polling_ = why_not_watched(errno);
    return false;
  }
  by_watch_number_[subscriber.watch_number].insert(id);
  return true;
}

void DirectoryWatcher::call(const std::set<Id>& ids) {
  for (const Id id : ids) {
    std::unique_lock lock(mutex_);
    const auto subscriber = subscribers_.find(id);
    if (subscriber == subscribers_.end()) continue;
    auto on_change = subscriber->second.on_change;  // The callback may destroy its own Watch.
    being_called_ = id;
    lock.unlock();
    (*on_change)();
    on_change.reset();
    lock.lock();
    being_called_ = kNobody;
    call_returned_.notify_all();
  }
}

}  // namespace sluice::io
