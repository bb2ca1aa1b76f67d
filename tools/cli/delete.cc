#include "cli/delete.h"

#include <unistd.h>

#include "cli/stream_access.h"
#include "common/console.h"
#include "sluice/positions.h"

namespace sluice::cli {
namespace {

// A stream that cannot be read has to go too, so a failure to look is no refusal.
Outcome<> check_no_consumer_runs(const std::string& directory) {
  Outcome<OpenStream> stream = OpenStream::for_reading(directory);
  if (!stream) return {};
  const auto all = consumers(**stream);
  if (!all) return {};
  for (const ConsumerInfo& each : *all) {
    if (each.active) {
      return fail("{} is in use by consumer '{}'; stop it, then try again", directory, each.name);
    }
  }
  return {};
}

}  // namespace

Outcome<> run(const DeleteOptions& options) {
  CLI_TRY(check_no_consumer_runs(options.stream));
  CLI_ASSIGN(const Engine engine, start_engine());
  CLI_TRY(engine.remove(options.stream));
  const bool directory_stays = ::access(options.stream.c_str(), F_OK) == 0;
  say(fmt::format("deleted {}{}", options.stream,
                  directory_stays ? ", but for its directory and any other files in it" : ""));
  return {};
}

}  // namespace sluice::cli
