// LinuxDisk::watch: inotify where the user has an instance to spare, else polling.
#include <poll.h>
#include <sys/inotify.h>

#include <array>
#include <utility>

#include "io/bytes.h"
#include "io/descriptor.h"
#include "io/event.h"
#include "io/linux_disk.h"
#include "io/thread.h"

namespace sluice::io {
namespace {

constexpr int kPollingIntervalMs = 2;
// The kernel reports a file closed before it drops the file's locks, and a busy machine may put
// long between the two. So a close is followed by a look after each of these pauses.
constexpr std::array kAfterCloseMs = {20, 80, 320, 1280};
constexpr int kForever = -1;

class LinuxWatch final : public Watch {
 public:
  LinuxWatch(Event stop, std::function<void()> on_change)
      : stop_(std::move(stop)), on_change_(std::move(on_change)) {}

  ~LinuxWatch() override {
    stop_.set();
    if (thread_.joinable()) thread_.join();
  }

  Result<> start(const std::string& directory) {
    inotify_ = Descriptor(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    if (inotify_.valid() && ::inotify_add_watch(inotify_.number(), directory.c_str(),
                                                IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE) < 0) {
      inotify_ = Descriptor();
    }
    thread_ = SLUICE_IO_TRY(start_thread("sluice-watch", [this] { run(); }));
    return {};
  }

 private:
  void run() {
    std::size_t pauses = kAfterCloseMs.size();
    while (true) {
      std::array<pollfd, 2> wanted = {{{.fd = stop_.descriptor(), .events = POLLIN},
                                       {.fd = inotify_.number(), .events = POLLIN}}};
      const int quiet_ms = pauses < kAfterCloseMs.size() ? kAfterCloseMs[pauses] : kForever;
      ::poll(wanted.data(), wanted.size(), inotify_.valid() ? quiet_ms : kPollingIntervalMs);
      if (wanted[0].revents != 0) return;
      if (wanted[1].revents == 0) {
        ++pauses;
      } else if (take_events()) {
        pauses = 0;
      }
      on_change_();
    }
  }

  // True if a file was closed.
  bool take_events() {
    std::array<char, 4096> bytes{};
    const ssize_t count = ::read(inotify_.number(), bytes.data(), bytes.size());
    bool closed = false;
    for (ssize_t at = 0; at < count;) {
      const char* const event = bytes.data() + at;
      const auto mask = load<std::uint32_t>(event + offsetof(inotify_event, mask));
      closed |= (mask & (IN_CLOSE_WRITE | IN_Q_OVERFLOW)) != 0;
      at += static_cast<ssize_t>(sizeof(inotify_event) +
                                 load<std::uint32_t>(event + offsetof(inotify_event, len)));
    }
    return closed;
  }

  Event stop_;
  std::function<void()> on_change_;
  Descriptor inotify_;
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<Watch>> LinuxDisk::watch(const std::string& directory,
                                                std::function<void()> on_change) {
  auto watch = std::make_unique<LinuxWatch>(SLUICE_IO_TRY(Event::make()), std::move(on_change));
  SLUICE_IO_TRY(watch->start(directory));
  return watch;
}

}  // namespace sluice::io
