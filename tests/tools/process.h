// Runs the real `sluice` binary for tests. Every wait gives up after a silent minute and fails the
// test, so that a hang is reported rather than inherited.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/support/descriptor.h"

namespace sluice::cli::test {

// A new directory, which is deleted with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(std::string_view name) const { return root_ / name; }
  // Returns the file's path.
  std::string write(std::string_view name, std::string_view bytes) const;
  std::string read(std::string_view name) const;

 private:
  std::filesystem::path root_;
};

struct Finished {
  int status = -1;  // The exit status, or 128 plus the signal that ended it.
  std::string out;
  std::string err;
};

struct SpawnOptions {
  std::vector<std::string> environment;  // NAME=value, over this process's own.
  std::string output_path;               // For standard output, in place of a pipe.
  bool append = false;                   // Adds to that file, as other processes may.
  std::string terminal_path;             // For standard input and error, in place of pipes.
};

// A pseudoterminal, and the person at it.
class Terminal {
 public:
  Terminal();

  std::string path() const { return path_; }
  void type(std::string_view text) const;
  // All that it has shown, once that includes `text`.
  std::string await(std::string_view text);

 private:
  io::Descriptor master_;
  io::Descriptor slave_;  // Keeps it from hanging up between processes.
  std::string path_;
  std::string shown_;
};

// `sluice` with pipes on its standard streams. It is killed if it still runs when this is gone.
class Process {
 public:
  explicit Process(std::vector<std::string> arguments, SpawnOptions options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Returns once all is written, or the process has closed its input.
  void write(std::string_view bytes);
  // The next line of standard output, without its end. Empty if there is no more.
  std::string read_line();
  // Waits for standard output, and takes no more of it from the pipe than this.
  std::string take_output(std::size_t max_bytes);
  void close_output() { out_ = io::Descriptor(); }
  void signal(int number) const;

  // Waits for the end, with the input left open. `out` is what read_line has not returned.
  Finished wait();
  // Closes the input first.
  Finished finish();

 private:
  // Moves bytes through the pipes until `done` or until they have all closed.
  void pump(const std::function<bool()>& done);

  pid_t pid_ = -1;
  io::Descriptor in_;
  io::Descriptor out_;
  io::Descriptor err_;
  std::string_view unwritten_;
  Finished result_;
};

Finished run_sluice(std::vector<std::string> arguments, std::string_view input = {},
                    SpawnOptions options = {});

std::vector<std::string> lines_of(std::string_view text);

}  // namespace sluice::cli::test
