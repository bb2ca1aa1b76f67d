#include "common/stop.h"

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace sluice::cli {
namespace {

std::atomic<bool> requested{false};
std::atomic<int> event_descriptor{-1};

void on_signal(int /*number*/) {
  const int saved_errno = errno;
  request_stop();
  errno = saved_errno;
}

void set_handler(int number, void (*handler)(int)) {
  // Without SA_RESTART, so that a write to a stalled pipe notices the request.
  struct sigaction action = {};
  action.sa_handler = handler;
  ::sigaction(number, &action, nullptr);
}

}  // namespace

Outcome<> install_signal_handlers() {
  event_descriptor = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (event_descriptor < 0) {
    return fail("cannot make an event descriptor: {}; check ulimit -n", describe_errno(errno));
  }
  set_handler(SIGINT, on_signal);
  set_handler(SIGTERM, on_signal);
  set_handler(SIGPIPE, SIG_IGN);
  set_handler(SIGXFSZ, SIG_IGN);
  return {};
}

void request_stop() noexcept {
  requested = true;
  ::eventfd_write(event_descriptor, 1);
}

bool stop_requested() noexcept { return requested.load(std::memory_order_relaxed); }

int stop_descriptor() noexcept { return event_descriptor; }

}  // namespace sluice::cli
