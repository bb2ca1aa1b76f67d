#include "cli/compact.h"

#include "cli/stream_access.h"
#include "common/console.h"
#include "common/quantities.h"
#include "common/stop.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

// Returns how many records were dropped.
Outcome<std::uint64_t> compact_with_progress(const Stream& stream) {
  Progress progress;
  Result<std::uint64_t> dropped = stream.compact([&](std::uint64_t done_bytes) {
    if (progress.due()) progress.show(format_size(done_bytes) + " read and written");
    return !stop_requested();
  });
  if (!dropped && stop_requested()) {
    return stopped("stopped by a signal; the stream is intact, and sluice compact does the rest");
  }
  return dropped;
}

}  // namespace

Outcome<> run(const CompactOptions& options) {
  CLI_ASSIGN(OpenStream stream, OpenStream::for_writing(options.stream));
  const bool by_key = stream->config().compact;
  CLI_ASSIGN(const std::uint64_t dropped, compact_with_progress(*stream));
  CLI_ASSIGN(const StreamInfo info, stream->info());
  CLI_TRY(stream.close());
  const StreamTotals left = add_up(info);
  say(fmt::format("{} {}: {} in {}{}", by_key ? "compacted" : "regrouped", options.stream,
                  counted(left.records, "record"), format_size(left.bytes),
                  by_key ? fmt::format(", {} dropped", dropped) : ""));
  return {};
}

}  // namespace sluice::cli
