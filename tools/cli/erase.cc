#include <cstdint>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/filter_options.h"
#include "cli/long_call.h"
#include "cli/read_report.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

struct EraseRequest {
  std::string stream;
  FilterOptions filter;
  std::vector<std::uint32_t> partitions;
  bool dry_run = false;
  bool yes = false;
  bool json = false;
};

void declare_flags(Flags& flags, EraseRequest& options) {
  flags.stream(options.stream);
  declare_key_filter(flags, options.filter);
  declare_flags(flags, options.filter);
  flags.repeated("--partition", kPartition, options.partitions, "Only this partition. Repeats");
  flags.toggle("--dry-run", options.dry_run, "Only say how many records that would be");
  flags.toggle("--yes", options.yes, "Do not ask first");
  flags.toggle("--json", options.json, "End with the count as JSON on standard output");
}

// It reads for itself, so that it can point out a slip in the filter while that is harmless.
Outcome<std::uint64_t> count_matches(const EraseRequest& options, const Stream& stream,
                                     const Filter& filter) {
  Reader reader = SLUICE_TRY(blame_arguments(
      stream.reader({.filter = filter, .partitions = options.partitions, .follow = false})));
  while (!SLUICE_TRY(reader.next()).caught_up()) {
    if (stop_requested()) return stopped("stopped by a signal; nothing was erased");
  }
  hint_at_slips(reader);
  return reader.stats().records_matched;
}

Outcome<> report(const EraseRequest& options, std::uint64_t records) {
  if (options.json) {
    return print(
        fmt::format("{{\"{}\":{}}}\n", options.dry_run ? "would_erase" : "erased", records));
  }
  say(fmt::format("{} {} from {}", options.dry_run ? "would erase" : "erased",
                  counted(records, "record"), options.stream));
  return {};
}

Outcome<> run(const EraseRequest& options) {
  const Filter filter = SLUICE_TRY(make_filter(options.filter));
  if (filter.any_tag.empty() && filter.all_tags.empty() && filter.keys.empty() &&
      !filter.untagged && !filter.since && !filter.until && !filter.where) {
    return wrong_call(
        "erase needs --key or another filter; to remove every record, use sluice trim or delete");
  }
  ReportingStream stream =
      SLUICE_TRY(options.dry_run ? ReportingStream::for_reading(options.stream)
                                 : ReportingStream::for_changing(options.stream));
  if (!options.dry_run)
    SLUICE_TRY(
        refuse_replica(*stream, "let the records expire, with sluice cluster alter --max-age"));
  warn_of_tag_filter(stream->config(), options.filter);
  const std::uint64_t matches = SLUICE_TRY(count_matches(options, *stream, filter));
  if (options.dry_run) return report(options, matches);
  if (matches > 0 && !options.yes && can_ask() &&
      !ask(fmt::format("erase {} from {} for good?", counted(matches, "record"), options.stream))) {
    return fail("nothing was erased");
  }
  const std::uint64_t erased = SLUICE_TRY(
      with_progress("read and written", "; some may be erased, and the same command does the rest",
                    [&](const OnProgress& on_progress) {
                      return stream->erase(
                          filter, {.partitions = options.partitions, .on_progress = on_progress});
                    }));
  SLUICE_TRY(stream.close());
  return report(options, erased);
}

}  // namespace

Command erase_command() {
  return make_command<EraseRequest>("erase", "Remove the records that match from every file",
                                    "events --key customer-42", declare_flags, run);
}

}  // namespace sluice::cli
