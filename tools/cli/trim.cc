#include "cli/trim.h"

#include "cli/stream_access.h"
#include "common/console.h"
#include "common/quantities.h"
#include "common/text.h"

namespace sluice::cli {

Outcome<> run(const TrimOptions& options) {
  CLI_ASSIGN(OpenStream stream, OpenStream::for_writing(options.stream));
  const StreamConfig config = stream->config();
  if (options.before_offset) {
    if (!options.partition && config.partitions > 1) {
      return wrong_call("{} has {} partitions, each with offsets of its own; add --partition N",
                        options.stream, config.partitions);
    }
    CLI_TRY(blame_arguments(stream->trim(options.partition.value_or(0), *options.before_offset)));
  } else if (!config.max_age && !config.max_bytes) {
    warn(fmt::format(
        "{} has no --max-age or --max-bytes; set one with sluice alter, or give --before",
        options.stream));
  }
  CLI_TRY(stream->apply_retention());
  CLI_ASSIGN(const StreamInfo info, stream->info());
  CLI_TRY(stream.close());
  // What went is not known: retention begins in the background as the stream opens.
  const StreamTotals left = add_up(info);
  say(fmt::format("trimmed {}: {} left, in {}", options.stream, counted(left.records, "record"),
                  format_size(left.bytes)));
  return {};
}

}  // namespace sluice::cli
