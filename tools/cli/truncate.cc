#include <cstdint>
#include <optional>
#include <string>

#include "cli/archive_report.h"
#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

struct TruncateOptions {
  std::string stream;
  std::uint64_t from_offset = 0;
  std::optional<std::uint32_t> partition;
};

void declare_flags(Flags& flags, TruncateOptions& options) {
  flags.stream(options.stream);
  flags.value("--from", kOffset, options.from_offset, "The first record to remove").required();
  flags.value("--partition", kPartition, options.partition,
              "The partition that OFFSET is of, if there are several");
}

Outcome<> run(const TruncateOptions& options) {
  ReportingStream stream =
      SLUICE_TRY(ReportingStream::for_changing(options.stream, GuestRights::kNone));
  const std::uint32_t partition = SLUICE_TRY(partition_of_offset(*stream, options.partition));
  const StreamTotals before = add_up(SLUICE_TRY(stream->info()));
  SLUICE_TRY(blame_arguments(stream->truncate(partition, options.from_offset)));
  catch_up_archive(*stream);
  const StreamTotals left = add_up(SLUICE_TRY(stream->info()));
  SLUICE_TRY(stream.close());
  say(fmt::format("truncated {}: {} removed, and the next in partition {} gets offset {}",
                  options.stream, counted(before.records - left.records, "record"), partition,
                  options.from_offset));
  return {};
}

}  // namespace

Command truncate_command() {
  return make_command<TruncateOptions>("truncate", "Remove the records from an offset to the end",
                                       "events --from 120000 --partition 0", declare_flags, run);
}

}  // namespace sluice::cli
