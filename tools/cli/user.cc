#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <string>

#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/stop.h"
#include "serve/users.h"

namespace sluice::cli {
namespace {

struct UserChange {
  std::string file;
  std::string name;
  bool remove = false;
};

void declare_flags(Flags& flags, UserChange& options) {
  flags.value("FILE", text_syntax(""), options.file, "The users file; made if it is missing")
      .required();
  flags
      .value("NAME", text_syntax(""), options.name,
             "The user, whose password is asked for or read from standard input")
      .required();
  flags.toggle("--delete", options.remove, "Remove the user");
}

// One line, without its end. Stops reading one that is too long.
Outcome<std::string> read_password_line() {
  std::string line;
  for (char byte = 0; line.size() <= serve::kMaxPasswordBytes + 1; line += byte) {
    const ssize_t bytes = ::read(STDIN_FILENO, &byte, 1);
    if (stop_requested()) return stopped("stopped by a signal; nothing was changed");
    if (bytes < 0) return fail("cannot read the password: {}", describe_errno(errno));
    if (bytes == 0 || byte == '\n') break;
  }
  if (line.ends_with('\r')) line.pop_back();
  if (line.empty() || line.size() > serve::kMaxPasswordBytes || line.contains('\0')) {
    return fail("a password is one line on standard input, of 1 to {} bytes and no NUL",
                serve::kMaxPasswordBytes);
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

Outcome<> run(const UserChange& options) {
  SLUICE_TRY(serve::check_user_name(options.name));
  std::optional<std::string> password;
  if (!options.remove) {
    password = SLUICE_TRY(read_password());
  }
  const bool was_there = SLUICE_TRY(serve::change_user(options.file, options.name, password));
  if (options.remove && !was_there) {
    return fail("{} has no user '{}'; check the name", options.file, options.name);
  }
  const char* const change = was_there ? "changed the password of" : "added";
  say(fmt::format("{} '{}' in {}", options.remove ? "deleted" : change, options.name,
                  options.file));
  return {};
}

}  // namespace

Command user_command() {
  return make_command<UserChange>("user",
                                  "Add a user of serve, change a password, or delete a user",
                                  "/etc/sluice/users alice", declare_flags, run);
}

}  // namespace sluice::cli
