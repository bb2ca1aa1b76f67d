#include "cli/consumer.h"

#include "cli/filter_options.h"
#include "cli/stream_access.h"
#include "common/console.h"
#include "common/text.h"
#include "sluice/positions.h"

namespace sluice::cli {

Outcome<> warn_of_positions_past_the_end(const Stream& stream, const std::string& name) {
  CLI_ASSIGN(const StreamInfo info, stream.info());
  for (const auto& each : info.partitions) {
    const auto stored = stored_position(stream, name, each.partition);
    if (!stored || !*stored || (*stored)->offset <= each.next_offset) continue;
    warn(fmt::format("partition {} ends at offset {}, so '{}' will skip its next {}",
                     each.partition, each.next_offset, name,
                     counted((*stored)->offset - each.next_offset, "record")));
  }
  return {};
}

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
  return warn_of_positions_past_the_end(*stream, options.name);
}

}  // namespace sluice::cli
