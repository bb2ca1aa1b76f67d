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

struct RestoreOptions {
  std::string backup;
  std::string stream;
};

void declare_flags(Flags& flags, RestoreOptions& options) {
  flags.value("BACKUP", text_syntax(""), options.backup, "What sluice backup made").required();
  flags.value("STREAM", text_syntax(""), options.stream, "A directory that is missing or empty")
      .required();
}

Outcome<> run(const RestoreOptions& options) {
  const Engine engine = SLUICE_TRY(start_engine());
  const BackupTotals totals = SLUICE_TRY(with_progress(
      "copied", "; the same command starts again", [&](const OnProgress& on_progress) {
        return engine.restore(options.backup, options.stream, on_progress);
      }));
  if (totals.damaged_records > 0) {
    warn(counted(totals.damaged_records, "record") + " could not be read when the backup was made");
  }
  const Stream stream = SLUICE_TRY(engine.open(options.stream, {.read_only = true}));
  const StreamTotals held = add_up(SLUICE_TRY(stream.info()));
  say(fmt::format("restored {}: {} in {}", options.stream, counted(held.records, "record"),
                  format_size(held.bytes)));
  return {};
}

}  // namespace

Command restore_command() {
  return make_command<RestoreOptions>("restore", "Make a stream from its backup",
                                      "/mnt/backups/events events", declare_flags, run);
}

}  // namespace sluice::cli
