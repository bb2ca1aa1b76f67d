#include "common/console.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <string>

#include "common/stop.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDrawDelay{500};
constexpr std::chrono::milliseconds kRedrawInterval{200};

std::atomic<bool> progress_is_showing = false;

// Replaces the progress line. A failure to write here has nowhere to be reported.
void write_to_console(std::string text) {
  if (progress_is_showing.exchange(false)) text.insert(0, "\r\x1b[K");
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace

void say(std::string_view message) { print_error_line(std::string("sluice: ").append(message)); }

void warn(std::string_view message) { say(std::string("warning: ").append(message)); }

void print_error_line(std::string_view line) { write_to_console(printable(line) + '\n'); }

bool can_ask() { return ::isatty(STDIN_FILENO) == 1 && ::isatty(STDERR_FILENO) == 1; }

bool ask(std::string_view question) {
  write_to_console("sluice: " + printable(question) + " [y/N] ");
  std::array<pollfd, 2> watched{
      {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = stop_descriptor(), .events = POLLIN}}};
  if (::poll(watched.data(), watched.size(), -1) < 0 || stop_requested()) return false;
  std::array<char, 4096> line{};  // A terminal gives one line at a time, of at most this.
  const ssize_t size = ::read(STDIN_FILENO, line.data(), line.size());
  const std::string_view answer(line.data(), size > 0 ? size : 0);
  return answer == "y\n" || answer == "Y\n" || answer == "yes\n";
}

Progress::Progress(bool wanted)
    : enabled_(wanted && ::isatty(STDERR_FILENO) == 1),
      next_draw_(std::chrono::steady_clock::now() + kFirstDrawDelay) {}

Progress::~Progress() { write_to_console({}); }

void Progress::show(std::string_view line) {
  write_to_console(printable(line));
  progress_is_showing = true;
  next_draw_ = std::chrono::steady_clock::now() + kRedrawInterval;
}

}  // namespace sluice::cli
