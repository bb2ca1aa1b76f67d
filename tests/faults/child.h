#pragma once

#include <sys/types.h>

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace sluice::test {

// Another program, whose standard output is read here. It is killed if it outlives this object.
class Child {
 public:
  // Looks for the program on PATH.
  explicit Child(std::vector<std::string> command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  // Waits for the next whole line. Empty once the output has ended.
  std::optional<std::string> read_line();
  // These return the exit status, or 128 plus the number of the signal that ended it.
  int wait();
  int kill();

 private:
  pid_t pid_ = 0;
  std::FILE* output_ = nullptr;
  std::optional<int> status_;
};

}  // namespace sluice::test
