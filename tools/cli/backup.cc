#include <string>

#include "cli/commands.h"
#include "cli/long_call.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/quantities.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

struct BackupRequest {
  std::string stream;
  std::string destination;
  bool keep_damaged = false;
  bool local_only = false;
  bool json = false;
};

void declare_flags(Flags& flags, BackupRequest& options) {
  flags.stream(options.stream);
  flags
      .value("DEST", text_syntax(""), options.destination,
             "The backup's directory; made if it is missing, and otherwise brought up to date")
      .required();
  flags.toggle("--keep-damaged", options.keep_damaged,
               "Copy damaged records as they are, instead of failing");
  flags.toggle("--local-only", options.local_only,
               "Leave out the segments that are only in the archive, which a restore then needs");
  flags.toggle("--json", options.json, "End with the counts as JSON on standard output");
}

Outcome<> run(const BackupRequest& options) {
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_reading(options.stream));
  const auto back_up = [&](const OnProgress& on_progress) {
    Result<BackupTotals> totals = stream->backup(
        options.destination, {options.keep_damaged, on_progress, options.local_only});
    if (!totals && totals.error().message.ends_with("keep the damage")) {
      totals.error().message += " with --keep-damaged";
    }
    return totals;
  };
  const BackupTotals totals =
      SLUICE_TRY(with_progress("copied", "; any earlier backup there is whole", back_up));
  stream.print_new_notices();
  if (totals.damaged_records > 0) {
    warn(counted(totals.damaged_records, "record") + " in the backup cannot be read");
  }
  if (options.json) {
    return print(fmt::format(R"({{"bytes":{},"copied_bytes":{},"damaged_records":{}}})"
                             "\n",
                             totals.bytes, totals.copied_bytes, totals.damaged_records));
  }
  say(fmt::format("backed up {} to {}: {} new, of {}", options.stream, options.destination,
                  format_size(totals.copied_bytes), format_size(totals.bytes)));
  return {};
}

}  // namespace

Command backup_command() {
  return make_command<BackupRequest>("backup", "Make or update a backup, even while it is written",
                                     "events /mnt/backups/events", declare_flags, run);
}

}  // namespace sluice::cli
