#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/filter_options.h"
#include "cli/resuming.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "ingest/input/time_parser.h"
#include "sluice/positions.h"
#include "sluice/reader.h"
#include "sluice/stream.h"

namespace sluice::cli {
namespace {

struct ConsumerChange {
  std::string stream;
  std::string name;
  std::optional<From> reset;
  std::optional<std::string> reset_time;
  TimeRules time_rules;
  std::vector<std::uint32_t> partitions;
  bool remove = false;
};

void declare_flags(Flags& flags, ConsumerChange& options) {
  flags.stream(options.stream);
  flags.value("NAME", text_syntax(""), options.name, "The consumer").required();
  flags.value("--reset", kFrom, options.reset, "Where it reads from next");
  flags
      .value("--reset-to-time", text_syntax("TIME"), options.reset_time,
             "From the first record at or after a time, or a duration ago")
      .excludes("--reset");
  declare_flags(flags, options.time_rules);
  flags.repeated("--partition", kPartition, options.partitions,
                 "Reset only this partition. Repeats");
  flags.toggle("--delete", options.remove, "Forget the consumer")
      .excludes("--reset")
      .excludes("--reset-to-time")
      .excludes("--partition");
}

Outcome<> run(const ConsumerChange& options) {
  if (!options.remove && !options.reset && !options.reset_time) {
    return wrong_call(
        "say what to do with --reset, --reset-to-time or --delete; sluice info shows consumers");
  }
  const std::optional<Time> time =
      SLUICE_TRY(parse_time_flag("--reset-to-time", options.reset_time, options.time_rules));
  const ReportingStream stream = SLUICE_TRY(ReportingStream::for_reading(options.stream));
  SLUICE_TRY(
      refuse_replica(*stream, "store the offset through a client, since the cluster keeps it"));
  if (options.remove) {
    SLUICE_TRY(blame_arguments(delete_consumer(*stream, options.name)));
    say(fmt::format("deleted consumer '{}' of {}", options.name, options.stream));
    return {};
  }
  const From to = time ? From::time(*time) : *options.reset;
  if (!time) SLUICE_TRY(check_not_past_the_end(*stream, to, options.partitions));
  SLUICE_TRY(blame_arguments(reset_consumer(*stream, options.name, to, options.partitions)));
  say(fmt::format("set the position of consumer '{}' in {}", options.name, options.stream));
  return {};
}

}  // namespace

Command consumer_command() {
  return make_command<ConsumerChange>("consumer", "Reset or delete a named consumer",
                                      "events audit --reset first", declare_flags, run);
}

}  // namespace sluice::cli
