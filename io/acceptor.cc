#include "io/acceptor.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <new>
#include <utility>

#include "io/thread.h"

namespace sluice::io {
namespace {

constexpr timeval kSendTimeout{.tv_sec = 10};
// While there are no descriptors, the connection goes on waiting.
constexpr std::chrono::milliseconds kPauseAfterFailure{50};

Result<> poll_for_input(const Descriptor& poller, int descriptor) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
  if (::epoll_ctl(poller.number(), EPOLL_CTL_ADD, descriptor, &event) == 0) return {};
  return fail(errno, "wait for connections");
}

}  // namespace

Acceptor::~Acceptor() {
  if (!thread_.joinable()) return;
  stop_->set();
  thread_.join();
}

Result<> Acceptor::add(const Descriptor& listener, OnConnection on_connection) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) SLUICE_TRY(start());
  listeners_.insert_or_assign(listener.number(), std::move(on_connection));
  Result<> added = poll_for_input(poller_, listener.number());
  if (!added) listeners_.erase(listener.number());
  return added;
}

void Acceptor::remove(const Descriptor& listener) {
  const std::scoped_lock lock(mutex_);
  if (listeners_.erase(listener.number()) > 0) {
    ::epoll_ctl(poller_.number(), EPOLL_CTL_DEL, listener.number(), nullptr);
  }
}

Result<> Acceptor::start() {
  poller_ = Descriptor(::epoll_create1(EPOLL_CLOEXEC));
  if (!poller_.valid()) return fail(errno, "wait for connections");
  stop_ = SLUICE_TRY(Event::make());
  SLUICE_TRY(poll_for_input(poller_, stop_->descriptor()));
  thread_ = SLUICE_TRY(start_thread("sluice-accept", [this] { run(); }));
  return {};
}

void Acceptor::run() {
  while (true) {
    epoll_event event{};
    if (::epoll_wait(poller_.number(), &event, 1, -1) != 1) continue;
    if (event.data.fd == stop_->descriptor()) return;
    std::unique_lock lock(mutex_);
    const auto listener = listeners_.find(event.data.fd);
    if (listener == listeners_.end()) continue;
    Descriptor socket(::accept4(listener->first, nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.valid()) {
      lock.unlock();
      std::this_thread::sleep_for(kPauseAfterFailure);
      continue;
    }
    ::setsockopt(socket.number(), SOL_SOCKET, SO_SNDTIMEO, &kSendTimeout, sizeof kSendTimeout);
    try {
      listener->second(LocalSocket(std::move(socket)));
    } catch (const std::bad_alloc&) {
      continue;  // The peer finds its connection closed.
    }
  }
}

}  // namespace sluice::io
