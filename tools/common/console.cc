#include "common/console.h"

#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>

#include "common/text.h"

namespace sluice::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDrawDelay{500};
constexpr std::chrono::milliseconds kRedrawInterval{200};

bool progress_is_showing = false;

// Replaces the progress line. A failure to write here has nowhere to be reported.
void write_to_console(std::string text) {
  if (std::exchange(progress_is_showing, false)) text.insert(0, "\r\x1b[K");
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace

void say(std::string_view message) { print_error_line(std::string("sluice: ").append(message)); }

void warn(std::string_view message) { say(std::string("warning: ").append(message)); }

void print_error_line(std::string_view line) { write_to_console(printable(line) + '\n'); }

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
