#include "commands/delete.h"

#include <unistd.h>

#include "commands/stream_access.h"
#include "common/console.h"

namespace sluice::cli {

Outcome<> run(const DeleteOptions& options) {
  CLI_ASSIGN(const Engine engine, start_engine());
  CLI_TRY(engine.remove(options.stream));
  const bool directory_stays = ::access(options.stream.c_str(), F_OK) == 0;
  say(fmt::format("deleted {}{}", options.stream,
                  directory_stays ? ", but for its directory and any other files in it" : ""));
  return {};
}

}  // namespace sluice::cli
