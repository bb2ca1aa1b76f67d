#include "commands/consumer.h"

#include "commands/filter_options.h"
#include "commands/stream_access.h"
#include "common/console.h"
#include "sluice/positions.h"

namespace sluice::cli {

Outcome<> run(const ConsumerChange& options) {
  if (!options.remove && !options.reset && !options.reset_time) {
    return wrong_call(
        "say what to do with --reset, --reset-to-time or --delete; sluice info shows consumers");
  }
  CLI_ASSIGN(const std::optional<Time> time,
             parse_time_flag("--reset-to-time", options.reset_time, options.time_rules));
  CLI_ASSIGN(const OpenStream stream, OpenStream::for_reading(options.stream));
  if (options.remove) {
    CLI_TRY(blame_arguments(delete_consumer(*stream, options.name)));
    say(fmt::format("deleted consumer '{}' of {}", options.name, options.stream));
    return {};
  }
  const From to = time ? From::time(*time) : *options.reset;
  CLI_TRY(blame_arguments(reset_consumer(*stream, options.name, to, options.partitions)));
  say(fmt::format("set the position of consumer '{}' in {}", options.name, options.stream));
  return {};
}

}  // namespace sluice::cli
