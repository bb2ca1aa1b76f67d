#include <cstdint>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/quantities.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

struct TrimOptions {
  std::string stream;
  std::optional<std::uint64_t> before_offset;
  std::optional<std::uint32_t> partition;
};

constexpr Syntax<std::uint64_t> kOffset{"OFFSET", "a whole number", parse_count};

void declare_flags(Flags& flags, TrimOptions& options) {
  flags.stream(options.stream);
  flags.value("--before", kOffset, options.before_offset, "Also remove the records before OFFSET");
  flags
      .value("--partition", kPartition, options.partition,
             "The partition that OFFSET is of, if there are several")
      .needs("--before");
}

Outcome<> run(const TrimOptions& options) {
  // The background must remove nothing, so that a wrong call is harmless and the count is right.
  ReportingStream stream =
      SLUICE_TRY(ReportingStream::for_writing(options.stream, {.hold_upkeep = true}));
  const StreamConfig config = stream->config();
  const StreamTotals before = add_up(SLUICE_TRY(stream->info()));
  if (options.before_offset) {
    if (!options.partition && config.partitions > 1) {
      return wrong_call("{} has {} partitions, each with offsets of its own; add --partition N",
                        options.stream, config.partitions);
    }
    SLUICE_TRY(
        blame_arguments(stream->trim(options.partition.value_or(0), *options.before_offset)));
  } else if (!config.max_age && !config.max_bytes) {
    warn(fmt::format(
        "{} has no --max-age or --max-bytes; set one with sluice alter, or give --before",
        options.stream));
  }
  SLUICE_TRY(stream->apply_retention());
  const StreamInfo info = SLUICE_TRY(stream->info());
  SLUICE_TRY(stream.close());
  const StreamTotals left = add_up(info);
  say(fmt::format("trimmed {}: {} left, in {}; {} removed", options.stream,
                  counted(left.records, "record"), format_size(left.bytes),
                  before.records - left.records));
  return {};
}

}  // namespace

Command trim_command() {
  return make_command<TrimOptions>("trim",
                                   "Apply retention now, or remove the records before an offset",
                                   "events --before 120000 --partition 0", declare_flags, run);
}

}  // namespace sluice::cli
