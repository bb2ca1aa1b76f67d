#include <string>

#include "cli/commands.h"
#include "cli/long_call.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/quantities.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

struct CompactOptions {
  std::string stream;
};

void declare_flags(Flags& flags, CompactOptions& options) { flags.stream(options.stream); }

Outcome<> run(const CompactOptions& options) {
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_changing(options.stream));
  const bool by_key = stream->config().compact;
  const std::uint64_t dropped = SLUICE_TRY(
      with_progress("read and written", "; the stream is intact, and sluice compact does the rest",
                    [&](const OnProgress& on_progress) { return stream->compact(on_progress); }));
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
      "compact", "Regroup and recompress now; on a --compact stream, also drop superseded records",
      "events", declare_flags, run);
}

}  // namespace sluice::cli
