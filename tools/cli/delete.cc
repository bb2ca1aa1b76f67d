#include <unistd.h>

#include <string>
#include <vector>

#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/stream_access.h"
#include "sluice/positions.h"

namespace sluice::cli {
namespace {

struct DeleteOptions {
  std::string stream;
};

void declare_flags(Flags& flags, DeleteOptions& options) { flags.stream(options.stream); }

// A stream that cannot be read has to go too, so a failure to look is no refusal.
Outcome<> check_may_delete(const std::string& directory) {
  Outcome<ReportingStream> stream = ReportingStream::for_reading(directory);
  if (!stream) return {};
  SLUICE_TRY(refuse_replica(**stream, "use sluice cluster delete"));
  const auto all = consumers(**stream);
  if (!all) return {};
  for (const ConsumerInfo& each : *all) {
    if (each.active) {
      return fail("{} is in use by consumer '{}'; stop it, then try again", directory, each.name);
    }
  }
  return {};
}

// Empty if that cannot be told.
std::string note_on_other_copies(const std::string& directory) {
  Outcome<ReportingStream> stream = ReportingStream::for_reading(directory);
  const std::string url = stream ? (*stream)->config().archive : "";
  if (url.empty()) return "";
  for (const ArchiveCopy& copy : (*stream)->archive_copies().value_or(std::vector<ArchiveCopy>())) {
    if (copy.is_this_one) continue;
    return fmt::format(
        "{} keeps what the copy {:016x} needs, which was in {}; if that is gone, restore it, drop "
        "that copy with sluice archive, and delete again",
        url, copy.id, copy.directory);
  }
  return "";
}

Outcome<> run(const DeleteOptions& options) {
  SLUICE_TRY(check_may_delete(options.stream));
  const Engine engine = SLUICE_TRY(start_engine());
  const std::string note = note_on_other_copies(options.stream);
  SLUICE_TRY(engine.remove(options.stream));
  if (!note.empty()) warn(note);
  const bool directory_stays = ::access(options.stream.c_str(), F_OK) == 0;
  say(fmt::format("deleted {}{}", options.stream,
                  directory_stays ? ", but for its directory and any other files in it" : ""));
  return {};
}

}  // namespace

Command delete_command() {
  return make_command<DeleteOptions>("delete", "Delete a stream with all its records", "events",
                                     declare_flags, run);
}

}  // namespace sluice::cli
