#include "cli/commands.h"
#include "cli/server_commands.h"

namespace sluice::cli {
namespace {

void declare_flags(Flags& flags, UserChange& options) {
  flags.value("FILE", text_syntax(""), options.file, "The users file; made if it is missing")
      .required();
  flags
      .value("NAME", text_syntax(""), options.name,
             "The user, whose password is asked for or read from standard input")
      .required();
  flags.toggle("--delete", options.remove, "Remove the user");
}

}  // namespace

Command user_command(Outcome<> (*run)(const UserChange& options)) {
  return make_command<UserChange>("user",
                                  "Add a user of serve, change a password, or delete a user",
                                  "/etc/sluice/users alice", declare_flags, run);
}

Command user_command() { return left_to_server(user_command(nullptr)); }

}  // namespace sluice::cli
