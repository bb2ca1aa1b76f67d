// Follows a stream from an epoll loop, beside another source of events: here, SIGINT and SIGTERM.
//
//   epoll_reader events
#include <sluice/sluice.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include <cerrno>
#include <csignal>
#include <iostream>
#include <system_error>

namespace {

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

void watch(int epoll, int descriptor) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
  checked(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event));
}

int stop_descriptor() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);  // The engine's threads take no signals.
  return checked(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Takes one step, so that a long replay cannot starve the loop. Returns whether more is ready.
bool print_next(sluice::Reader& reader) {
  const sluice::Slice slice = reader.try_next().value();
  for (const sluice::RecordView& record : slice) {
    std::cout << slice.partition() << '/' << record.offset() << ' ' << record.body() << '\n';
  }
  std::cout.flush();
  return !slice.caught_up() && slice.kind() != sluice::Slice::Kind::kPending;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: epoll_reader STREAM\n";
    return 2;
  }
  auto engine = sluice::Engine::start().value();
  auto reader = engine.open(argv[1], {.read_only = true}).value().reader().value();

  const int epoll = checked(epoll_create1(EPOLL_CLOEXEC));
  const int stop = stop_descriptor();
  watch(epoll, stop);
  watch(epoll, reader.descriptor().value());

  while (true) {
    const int timeout_ms = print_next(reader) ? 0 : -1;
    epoll_event event{};
    const int ready = epoll_wait(epoll, &event, 1, timeout_ms);
    if (ready < 0 && errno == EINTR) continue;  // A read that finishes can cause it.
    if (checked(ready) == 1 && event.data.fd == stop) break;
  }
  std::cout << "stopped after " << reader.stats().records_matched << " records\n";
  return 0;
} catch (const std::bad_expected_access<sluice::Error>& failure) {  // From value().
  std::cerr << failure.error().message << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
