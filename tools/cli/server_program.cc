// The program of the executable sluice-server.
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <string>

#include "cli/cluster_actions.h"
#include "cli/commands.h"
#include "cli/server_commands.h"
#include "common/console.h"
#include "common/stop.h"
#include "server/broker/users.h"

namespace sluice::cli {
namespace {

// One line, without its end. Stops reading one that is too long.
Outcome<std::string> read_password_line() {
  std::string line;
  for (char byte = 0; line.size() <= server::kMaxPasswordBytes + 1; line += byte) {
    const ssize_t bytes = ::read(STDIN_FILENO, &byte, 1);
    if (stop_requested()) return stopped("stopped by a signal; nothing was changed");
    if (bytes < 0) return fail("cannot read the password: {}", describe_errno(errno));
    if (bytes == 0 || byte == '\n') break;
  }
  if (line.ends_with('\r')) line.pop_back();
  if (line.empty() || line.size() > server::kMaxPasswordBytes || line.contains('\0')) {
    return fail("a password is one line on standard input, of 1 to {} bytes and no NUL",
                server::kMaxPasswordBytes);
  }
  return line;
}

Outcome<std::string> prompt_twice() {
  static_cast<void>(std::fputs("Password: ", stderr));
  std::string password = SLUICE_TRY(read_password_line());
  static_cast<void>(std::fputs("Again: ", stderr));
  const std::string again = SLUICE_TRY(read_password_line());
  if (password != again) return fail("the two passwords differ; nothing was changed");
  return password;
}

Outcome<std::string> read_password() {
  termios echoing{};
  if (::tcgetattr(STDIN_FILENO, &echoing) != 0) return read_password_line();
  termios silent = echoing;
  silent.c_lflag = (silent.c_lflag & ~ECHO) | ECHONL;
  ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &silent);
  Outcome<std::string> password = prompt_twice();
  ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &echoing);
  return password;
}

Outcome<> change_user(const UserChange& options) {
  SLUICE_TRY(server::check_user_name(options.name));
  std::optional<std::string> password;
  if (!options.remove) {
    password = SLUICE_TRY(read_password());
  }
  const bool was_there = SLUICE_TRY(server::change_user(options.file, options.name, password));
  if (options.remove && !was_there) {
    return fail("{} has no user '{}'; check the name", options.file, options.name);
  }
  const char* const change = was_there ? "changed the password of" : "added";
  say(fmt::format("{} '{}' in {}", options.remove ? "deleted" : change, options.name,
                  options.file));
  return {};
}

}  // namespace

Program sluice_program() {
  return {.summary = "The part of Sluice that sluice serve, user and cluster run.",
          .examples = {"sluice serve /var/lib/streams"},
          .commands = {serve_command(server::serve), user_command(change_user),
                       cluster_command(run_cluster_action)}};
}

}  // namespace sluice::cli
