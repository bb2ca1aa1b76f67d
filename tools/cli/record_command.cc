#include "cli/record_command.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <vector>

#include "common/output.h"
#include "common/time_text.h"
#include "io/support/descriptor.h"

namespace sluice::cli {
namespace {

std::vector<std::string> environment_for(std::uint32_t partition, const RecordView& record) {
  std::vector<std::string> variables{fmt::format("SLUICE_PARTITION={}", partition),
                                     fmt::format("SLUICE_OFFSET={}", record.offset()),
                                     "SLUICE_TIME=" + format_time(record.time())};
  if (const auto key = record.key(); key && !key->contains('\0')) {
    variables.push_back(fmt::format("SLUICE_KEY={}", *key));
  }
  constexpr std::array kOwn{"SLUICE_PARTITION=", "SLUICE_OFFSET=", "SLUICE_TIME=", "SLUICE_KEY="};
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view variable = *inherited;
    if (std::ranges::none_of(kOwn, [&](const char* own) { return variable.starts_with(own); })) {
      variables.emplace_back(variable);
    }
  }
  return variables;
}

// Returns an errno, or 0.
int spawn_shell(std::string command, std::vector<std::string> variables, int input, pid_t& child) {
  std::string shell = "sh";
  std::string option = "-c";
  const std::array<char*, 4> arguments{shell.data(), option.data(), command.data(), nullptr};
  std::vector<char*> environment(variables.size() + 1);
  std::ranges::transform(variables, environment.begin(),
                         [](std::string& each) { return each.data(); });

  // This process ignores these two, and a child would inherit that.
  sigset_t ignored;
  sigemptyset(&ignored);
  sigaddset(&ignored, SIGPIPE);
  sigaddset(&ignored, SIGXFSZ);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &ignored);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  int error = ::posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  if (error == 0) {
    error = ::posix_spawn(&child, "/bin/sh", &actions, &attributes, arguments.data(),
                          environment.data());
  }
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  return error;
}

}  // namespace

std::expected<void, CommandFailure> run_for_record(const std::string& command,
                                                   std::string_view input, std::uint32_t partition,
                                                   const RecordView& record) {
  const auto cannot_run = [](std::string_view cause) {
    return std::unexpected(CommandFailure{fmt::format("the command could not be run: {}", cause)});
  };
  // A file, so that a command need not read all of it.
  const io::Descriptor file(::memfd_create("record", MFD_CLOEXEC));
  if (!file.valid()) return cannot_run(describe_errno(errno));
  Output output(file.number(), "its input");
  output.buffer() = input;
  if (const Outcome<> written = output.flush(); !written)
    return cannot_run(written.error().message);
  ::lseek(file.number(), 0, SEEK_SET);

  pid_t child = 0;
  if (const int error =
          spawn_shell(command, environment_for(partition, record), file.number(), child)) {
    return cannot_run(describe_errno(error));
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return cannot_run(describe_errno(errno));
  }
  if (status == 0) return {};
  // As a shell reports it: 126 and 127 are for a command that it cannot run or find.
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return std::unexpected(CommandFailure{fmt::format("the command ended with status {}", code),
                                        code != 126 && code != 127 && code != 128 + SIGPIPE});
}

}  // namespace sluice::cli
