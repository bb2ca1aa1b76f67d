#include <cstdint>
#include <optional>
#include <string>

#include "cli/archive_report.h"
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

void declare_flags(Flags& flags, TrimOptions& options) {
  flags.stream(options.stream);
  flags.value("--before", kOffset, options.before_offset, "Also remove the records before OFFSET");
  flags
      .value("--partition", kPartition, options.partition,
             "The partition that OFFSET is of, if there are several")
      .needs("--before");
}

Outcome<> run(const TrimOptions& options) {
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_changing(options.stream));
  const StreamConfig config = stream->config();
  const StreamTotals before = add_up(SLUICE_TRY(stream->info()));
  if (options.before_offset) {
    SLUICE_TRY(refuse_replica(*stream, "set a limit with sluice cluster alter"));
    const std::uint32_t partition = SLUICE_TRY(partition_of_offset(*stream, options.partition));
    SLUICE_TRY(blame_arguments(stream->trim(partition, *options.before_offset)));
  } else if (!config.max_age && !config.max_bytes) {
    warn(fmt::format(
        "{} has no --max-age or --max-bytes; set one with sluice alter, or give --before",
        options.stream));
  }
  SLUICE_TRY(stream->apply_retention());
  catch_up_archive(*stream);
  const StreamInfo info = SLUICE_TRY(stream->info());
  SLUICE_TRY(stream.close());
  const StreamTotals left = add_up(info);
  say(fmt::format("trimmed {}: {} left, in {}; {} removed", options.stream,
                  counted(left.records, "record"), format_size(left.bytes),
                  before.records + (left.next_offsets - before.next_offsets) - left.records));
  return {};
}

}  // namespace

Command trim_command() {
  return make_command<TrimOptions>("trim",
                                   "Apply retention now, or remove the records before an offset",
                                   "events --before 120000 --partition 0", declare_flags, run);
}

}  // namespace sluice::cli
