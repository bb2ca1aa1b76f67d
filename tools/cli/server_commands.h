// The commands that the executable sluice-server runs. It links TLS and systemd's library, whose
// loading would slow the start of every other command. `sluice` has only their flags, for its help.
#pragma once

#include <string>

#include "cli/command.h"
#include "server/serve.h"

namespace sluice::cli {

struct UserChange {
  std::string file;
  std::string name;
  bool remove = false;
};

Command serve_command(Outcome<> (*run)(const server::ServeOptions& options));
Command user_command(Outcome<> (*run)(const UserChange& options));

inline Command left_to_server(Command command) {
  command.executable = "sluice-server";
  return command;
}

}  // namespace sluice::cli
