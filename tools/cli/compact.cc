#include <string>

#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/quantities.h"
#include "common/stop.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

struct CompactOptions {
  std::string stream;
};

void declare_flags(Flags& flags, CompactOptions& options) { flags.stream(options.stream); }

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

Outcome<> run(const CompactOptions& options) {
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_writing(options.stream));
  const bool by_key = stream->config().compact;
  const std::uint64_t dropped = SLUICE_TRY(compact_with_progress(*stream));
  const StreamInfo info = SLUICE_TRY(stream->info());
  SLUICE_TRY(stream.close());
  const StreamTotals left = add_up(info);
  say(fmt::format("{} {}: {} in {}{}", by_key ? "compacted" : "regrouped", options.stream,
                  counted(left.records, "record"), format_size(left.bytes),
                  by_key ? fmt::format(", {} dropped", dropped) : ""));
  return {};
}

}  // namespace

Command compact_command() {
  return make_command<CompactOptions>(
      "compact", "Regroup now; on a --compact stream, also drop superseded records", "events",
      declare_flags, run);
}

}  // namespace sluice::cli
