#include <algorithm>
#include <string>
#include <vector>

#include "cli/archive_report.h"
#include "cli/commands.h"
#include "cli/long_call.h"
#include "common/output.h"
#include "common/stream_access.h"
#include "common/table.h"
#include "common/text.h"
#include "common/time_text.h"

namespace sluice::cli {
namespace {

struct ArchiveRequest {
  std::string stream;
  bool lists_copies = false;
  std::optional<std::uint64_t> drop_copy;
  bool yes = false;
};

void declare_flags(Flags& flags, ArchiveRequest& options) {
  flags.stream(options.stream);
  flags.toggle("--copies", options.lists_copies, "Only list the directories that use the archive");
  flags
      .value("--drop-copy", kCopyId, options.drop_copy,
             "That copy is gone for good: delete what only it needs")
      .excludes("--copies");
  flags.toggle("--yes", options.yes, "Do not ask before a copy is dropped").needs("--drop-copy");
}

Outcome<> list_copies(const std::string& directory) {
  const ReportingStream stream = SLUICE_TRY(ReportingStream::for_reading(directory));
  std::vector<std::vector<std::string>> rows{{"copy", "last wrote", "directory", ""}};
  for (const ArchiveCopy& copy : SLUICE_TRY(stream->archive_copies())) {
    rows.push_back({fmt::format("{:016x}", copy.id),
                    format_time(std::chrono::floor<std::chrono::seconds>(copy.written)),
                    copy.directory, copy.is_this_one ? "(this one)" : ""});
  }
  return print(format_table(rows));
}

bool is_on_this_machine(const Engine& engine, const ArchiveCopy& copy) {
  const Result<Stream> stream = engine.open(copy.directory, {.read_only = true});
  if (!stream) return false;
  const auto is_it = [&](const ArchiveCopy& each) {
    return each.is_this_one && each.id == copy.id;
  };
  return std::ranges::any_of(stream->archive_copies().value_or(std::vector<ArchiveCopy>()), is_it);
}

// The engine refuses an id that is unknown, or the stream's own.
Outcome<> confirm_drop(const ArchiveRequest& options, const ReportingStream& stream) {
  for (const ArchiveCopy& copy : SLUICE_TRY(stream->archive_copies())) {
    if (copy.id != options.drop_copy || copy.is_this_one) continue;
    if (is_on_this_machine(stream.engine(), copy)) {
      return fail("that copy is not gone: it is {}; to be rid of it, use sluice delete",
                  copy.directory);
    }
    say(fmt::format(
        "that copy was {}, and last wrote at {}; if it still exists, it will lose records",
        copy.directory, format_time(std::chrono::floor<std::chrono::seconds>(copy.written))));
    if (!options.yes && can_ask() && !ask("drop it?")) return fail("no copy was dropped");
  }
  return {};
}

Outcome<> run(const ArchiveRequest& options) {
  if (options.lists_copies) return list_copies(options.stream);
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_changing(options.stream));
  if (stream->config().archive.empty()) {
    return wrong_call("{} has no archive; give it one with sluice alter --archive", options.stream);
  }
  if (options.drop_copy) SLUICE_TRY(confirm_drop(options, stream));
  const auto upload = [&](const OnProgress& on_progress) {
    return stream->archive({.drop_copy = options.drop_copy, .on_progress = on_progress});
  };
  const Outcome<std::uint64_t> uploaded_bytes =
      with_progress("uploaded", "; the stream is intact, and sluice archive does the rest", upload);
  stream.print_new_notices();
  SLUICE_TRY(uploaded_bytes);
  if (options.drop_copy) say(fmt::format("dropped the copy {:016x}", *options.drop_copy));
  const StreamTotals totals = add_up(SLUICE_TRY(stream->info()));
  SLUICE_TRY(stream.close());
  say(fmt::format("archived {}: {} uploaded; {} in the archive, and {} on the disk", options.stream,
                  format_size(*uploaded_bytes), format_size(totals.archived_bytes),
                  format_size(totals.local_bytes)));
  return {};
}

}  // namespace

Command archive_command() {
  return make_command<ArchiveRequest>("archive", "Upload all that has been appended, now", "events",
                                      declare_flags, run);
}

}  // namespace sluice::cli
