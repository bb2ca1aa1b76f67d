#include <string>

#include "cli/archive_report.h"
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
  std::optional<std::uint64_t> copy;
};

void declare_flags(Flags& flags, RestoreOptions& options) {
  flags
      .value("BACKUP", text_syntax(""), options.backup,
             "What sluice backup made, or an archive's URL")
      .required();
  flags.value("STREAM", text_syntax(""), options.stream, "A directory that is missing or empty")
      .required();
  flags.value("--copy", kCopyId, options.copy, "Which one, if the archive holds several");
}

// What an earlier copy needs is never deleted, so it is to be dropped if it is gone.
void tell_of_other_copies(const Stream& stream) {
  for (const ArchiveCopy& copy : stream.archive_copies().value_or(std::vector<ArchiveCopy>())) {
    if (copy.is_this_one) continue;
    say(fmt::format(
        "the archive also keeps all that the copy {0:016x} ({1}) needs; if that is gone for good, "
        "run sluice archive with --drop-copy {0:016x}",
        copy.id, copy.directory));
  }
}

Outcome<> run(const RestoreOptions& options) {
  const bool is_archive = options.backup.contains("://");
  if (options.copy && !is_archive) return wrong_call("--copy is for an archive, not a backup");
  const Engine engine = SLUICE_TRY(start_engine());
  const BackupTotals totals = SLUICE_TRY(with_progress(
      "copied", "; the same command starts again", [&](const OnProgress& on_progress) {
        if (!is_archive) return engine.restore(options.backup, options.stream, on_progress);
        auto restored =
            engine.restore_archive(options.backup, options.stream, options.copy, on_progress);
        if (!restored && restored.error().code == ErrorCode::kConflict) {
          restored.error().message += "; add --copy ID";
        }
        return restored;
      }));
  if (totals.damaged_records > 0) {
    warn(counted(totals.damaged_records, "record") +
         (is_archive ? " are lost from the archive"
                     : " could not be read when the backup was made"));
  }
  const Stream stream = SLUICE_TRY(engine.open(options.stream, {.read_only = true}));
  const StreamTotals held = add_up(SLUICE_TRY(stream.info()));
  say(fmt::format("restored {}: {} in {}", options.stream, counted(held.records, "record"),
                  format_size(held.bytes)));
  if (!stream.config().archive.empty()) tell_of_other_copies(stream);
  return {};
}

}  // namespace

Command restore_command() {
  return make_command<RestoreOptions>("restore", "Make a stream from its backup or its archive",
                                      "/mnt/backups/events events", declare_flags, run);
}

}  // namespace sluice::cli
