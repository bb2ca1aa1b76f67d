#include "tests/faults/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <tuple>

namespace sluice::test {

Child::Child(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t at = 0; at < command.size(); ++at) arguments[at] = command[at].data();
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "pipe");
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  const int error =
      ::posix_spawnp(&pid_, command.front().c_str(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error != 0) {
    ::close(ends[0]);
    throw std::system_error(error, std::generic_category(), command.front());
  }
  output_ = ::fdopen(ends[0], "r");
}

Child::~Child() {
  kill();
  std::ignore = std::fclose(output_);
}

std::optional<std::string> Child::read_line() {
  std::string line;
  while (true) {
    const int next = std::fgetc(output_);
    if (next == '\n') return line;
    if (next != EOF) {
      line += static_cast<char>(next);
    } else if (std::feof(output_) != 0 || errno != EINTR) {
      return std::nullopt;
    }
  }
}

int Child::wait() {
  if (!status_) {
    int status = 0;
    while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return *status_;
}

int Child::kill() {
  if (!status_) ::kill(pid_, SIGKILL);
  return wait();
}

}  // namespace sluice::test
