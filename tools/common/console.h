// Standard error: messages, and the progress line beneath them.
// Threads: the main thread only.
#pragma once

#include <chrono>
#include <string_view>

namespace sluice::cli {

// Each prints one line, with anything that could steer a terminal escaped.
void say(std::string_view message);   // After "sluice: ".
void warn(std::string_view message);  // After "sluice: warning: ".
void print_error_line(std::string_view line);

// Whether standard input and standard error are a terminal.
bool can_ask();
// True only if the answer is y or yes. A request to stop is a no.
bool ask(std::string_view question);

// One line that is redrawn while long work goes on, if standard error is a terminal.
class Progress {
 public:
  explicit Progress(bool wanted = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();  // Erases the line.

  // Whether it is time to call show().
  bool due() const { return enabled_ && std::chrono::steady_clock::now() >= next_draw_; }
  void show(std::string_view line);

 private:
  bool enabled_;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace sluice::cli
