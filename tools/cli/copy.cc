#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/archive_report.h"
#include "cli/commands.h"
#include "cli/field_transform.h"
#include "cli/filter_options.h"
#include "cli/read_report.h"
#include "cli/resuming.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/stop.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "ingest/input/remembered_fields.h"
#include "io/support/privacy.h"
#include "sluice/copier.h"
#include "sluice/reader.h"

namespace sluice::cli {
namespace {

struct CopyRequest {
  std::string source;
  std::string destination;
  std::optional<From> from;
  FilterOptions filter;
  std::vector<std::uint32_t> partitions;
  std::optional<std::string> key;
  std::vector<std::string> new_tags;
  std::string name = "copy";
  bool spread_keyless = false;
  bool history = false;
  bool prune = false;
  bool follow = false;
  bool skip_damaged = false;
  bool stats = false;
  bool json = false;
};

void declare_flags(Flags& flags, CopyRequest& options) {
  flags.value("SOURCE", text_syntax(""), options.source, "The stream to read").required();
  flags
      .value("DEST", text_syntax(""), options.destination,
             "The stream to append to; made with one partition if it is missing")
      .required();
  flags.value("--key", kField, options.key, "A new key, which picks the partition in DEST");
  flags.repeated("--retag", kField, options.new_tags,
                 "Tag the records by this field, in place of the tags that they have. Repeats");
  flags.value("--from", kFrom, options.from, "Where the first run starts (default first)");
  declare_flags(flags, options.filter);
  flags.repeated("--partition", kPartition, options.partitions,
                 "Only this partition of SOURCE. Repeats");
  flags.value("--name", text_syntax("NAME"), options.name,
              "Tells this copy from others between the same streams");
  flags.toggle("--spread-keyless", options.spread_keyless,
               "Let records without a key lose their order over DEST's partitions");
  flags.toggle("--history", options.history,
               "Copy every change of a compacted SOURCE, to a DEST that is not compacted");
  flags
      .toggle("--prune", options.prune,
              "Delete the keys of DEST that SOURCE lacks, as after missed deletions")
      .excludes("--history");
  flags.toggle("--follow", options.follow, "At the end, wait for more");
  flags.toggle("--skip-damaged", options.skip_damaged, "Warn of damaged records, and go on");
  flags.toggle("--stats", options.stats, "End with what was read, as JSON on standard error");
  flags.toggle("--json", options.json, "End with the counts as JSON on standard output");
}

// How long a copy that follows may take to notice a signal.
constexpr auto kStopInterval = std::chrono::milliseconds(100);

// The library's refusals name its options as the way out. Here the ways out are flags.
template <typename T>
Result<T> name_flags(Result<T> result) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kFlagsOfOptions{
      {{"CopyOptions::as_history", "--history"},
       {"CopyOptions::prune", "--prune"},
       {"CopyOptions::spread_keyless", "--spread-keyless"},
       {"CopyOptions::transform", "--key FIELD"}}};
  if (result) return result;
  std::string& message = result.error().message;
  for (const auto& [option, flag] : kFlagsOfOptions) {
    if (const auto at = message.find(option); at != std::string::npos) {
      message.replace(at, option.size(), flag);
    }
  }
  return result;
}

// A compacted copy has to come to equal the filter over the source's live keys.
Outcome<> check_can_mirror(const CopyRequest& options, const std::optional<std::string>& key,
                           const Fields& of_source) {
  if (key && of_source.key && key != of_source.key) {
    return wrong_call(
        "{} is compacted by --key {}, so under --key {} its updated and deleted records would "
        "live on; keep its key, or copy every change to a stream that is not compacted, with "
        "--history",
        options.source, *of_source.key, *key);
  }
  if (is_relative(options.filter.since)) {
    return wrong_call(
        "{} is compacted, and keys that grow too old for --since {} would live on in the copy; "
        "give a fixed time, and the copy a --max-age",
        options.source, *options.filter.since);
  }
  return {};
}

// Whoever may not read the source may not read its copy.
Outcome<> keep_as_private(const std::string& directory, const std::filesystem::path& source) {
  const std::error_code error = io::make_as_private(directory, source);
  if (!error) return {};
  return fail("cannot make {} as private as its source: {}; set its permissions, then copy again",
              directory, error.message());
}

Outcome<ReportingStream> open_destination(const ReportingStream& source,
                                          const std::string& directory, bool compact) {
  Result<Stream> stream = source.engine().open(directory);
  if (!stream && stream.error().code == ErrorCode::kNotFound) {
    const StreamConfig of_source = source->config();
    StreamConfig config{.max_record_bytes = of_source.max_record_bytes, .compact = compact};
    if (compact) {
      config.tombstone_grace = of_source.tombstone_grace;
      config.max_age = of_source.max_age;
    }
    stream = source.engine().create(directory, config);
    if (stream) {
      SLUICE_TRY(keep_as_private(directory, source->path()));
      say(fmt::format("created the {}stream {} with one partition{}", compact ? "compacted " : "",
                      directory, config.max_age ? ", and the --max-age of its source" : ""));
    }
  }
  if (!stream) return std::unexpected(stream.error());
  return ReportingStream(source.engine(), *std::move(stream));
}

// What the destination remembers once it has the source's records.
Outcome<Fields> destination_fields(const CopyRequest& options, const Fields& of_source,
                                   const Fields& remembered) {
  Fields fields = SLUICE_TRY(complete_fields({.tags = options.new_tags, .key = options.key},
                                             remembered, options.destination));
  if (remembered.empty()) {
    fields = of_source;
    if (options.key) fields.key = options.key;
    if (!options.new_tags.empty()) fields.tags = options.new_tags;
  }
  return fields;
}

FieldTransform::Tombstones tombstone_rule(bool key_is_new, bool mirrors,
                                          const Stream& destination) {
  using enum FieldTransform::Tombstones;
  if (!key_is_new || mirrors) return kKeepTheirKey;
  return destination.config().compact ? kDeleteByTheField : kLogByTheField;
}

Outcome<CopyOptions> to_copy_options(const CopyRequest& options) {
  const Filter filter = SLUICE_TRY(make_filter(options.filter));
  return CopyOptions{.name = options.name,
                     .reading = {.from = options.from.value_or(From::first()),
                                 .filter = filter,
                                 .partitions = options.partitions,
                                 .follow = options.follow,
                                 .skip_damaged = options.skip_damaged},
                     .filter_label = as_flags(options.filter),
                     .until_moves = until_moves(options.filter),
                     .require_same_from = options.from.has_value(),
                     .spread_keyless = options.spread_keyless,
                     .as_history = options.history,
                     .prune = options.prune};
}

Outcome<> copy_records(const CopyRequest& options, ReportingStream& source, Copier& copier,
                       bool mirrors) {
  Progress progress(!options.follow);
  const auto timeout = options.follow ? kStopInterval : std::chrono::milliseconds(0);
  bool hinted = false;
  while (!stop_requested()) {
    const Slice slice =
        SLUICE_TRY(advise_on_damage(name_flags(copier.next(timeout)), options.skip_damaged));
    if (slice.caught_up()) source.print_new_notices();
    // A copy of live keys has by now made sure that it holds no deleted one.
    if (!mirrors || slice.kind() != Slice::Kind::kDeletionsMissed) warn_of_loss(slice);
    if (slice.caught_up() && !hinted) hinted = hint_at_slips(copier);
    if (slice.caught_up() && !options.follow) return {};
    if (progress.due()) progress.show("copied " + counted(copier.totals().stored, "record"));
  }
  if (options.follow) return {};
  return stopped("stopped by a signal; run the same command again to go on");
}

Outcome<> report_copy(const CopyRequest& options, const CopyTotals& totals, Outcome<> outcome) {
  if (options.json) {
    Outcome<> printed = print(
        fmt::format("{{\"copied\":{},\"duplicates\":{}}}\n", totals.stored, totals.duplicates));
    if (outcome) outcome = std::move(printed);
  } else if (outcome) {
    say(fmt::format(
        "copied {} to {}{}", counted(totals.stored, "record"), options.destination,
        totals.duplicates > 0 ? ", skipped " + counted(totals.duplicates, "duplicate") : ""));
  }
  if (!outcome) outcome.error().message += ". Copied so far: " + counted(totals.stored, "record");
  return outcome;
}

Outcome<> check_source(const CopyRequest& options, const Stream& source,
                       const ReaderOptions& reading) {
  SLUICE_TRY(blame_arguments(source.reader(reading)));
  if (options.from) SLUICE_TRY(check_not_past_the_end(source, *options.from, options.partitions));
  warn_of_tag_filter(source.config(), options.filter);
  if (!options.prune || (source.config().compact && !options.history)) return {};
  return wrong_call("{} is not compacted, so it deletes no keys; leave out --prune",
                    options.source);
}

Outcome<> run(const CopyRequest& options) {
  const auto start = std::chrono::steady_clock::now();
  CopyOptions wanted = SLUICE_TRY(to_copy_options(options));
  SLUICE_TRY(check_fields({.tags = options.new_tags, .key = options.key}));

  ReportingStream source =
      SLUICE_TRY(ReportingStream::for_reading(options.source, GuestRights::kAdminister));
  SLUICE_TRY(check_source(options, *source, wanted.reading));  // Before a destination is made.
  const Fields of_source = remembered_fields(source->config());
  const bool mirrors = source->config().compact && !options.history;
  if (mirrors) SLUICE_TRY(check_can_mirror(options, options.key, of_source));
  ReportingStream destination = SLUICE_TRY(open_destination(source, options.destination, mirrors));
  const Fields fields =
      SLUICE_TRY(destination_fields(options, of_source, remembered_fields(destination->config())));
  if (mirrors) SLUICE_TRY(check_can_mirror(options, fields.key, of_source));

  // The records get the key and the tags that the destination says that they have.
  const bool key_is_new = fields.key != of_source.key;
  const bool rekeys = fields.key && (options.key || key_is_new);
  const bool retags =
      !options.new_tags.empty() ||
      (!fields.tags.empty() && !std::ranges::is_permutation(fields.tags, of_source.tags));
  FieldTransform transform(rekeys ? fields.key : std::nullopt,
                           retags ? fields.tags : std::vector<std::string>(),
                           tombstone_rule(key_is_new, mirrors, *destination));
  if (!options.new_tags.empty()) transform.drop_old_tags();
  if (rekeys || retags) wanted.transform = std::ref(transform);
  if (rekeys) {
    wanted.filter_label->append(wanted.filter_label->empty() ? "--key " : " --key ") += *fields.key;
  }
  for (const std::string& field : options.new_tags) {
    wanted.filter_label->append(wanted.filter_label->empty() ? "--retag " : " --retag ") += field;
  }
  Copier copier =
      SLUICE_TRY(blame_arguments(name_flags(Copier::start(*source, *destination, wanted))));
  const StreamConfig before = destination->config();
  StreamConfig config = before;
  SLUICE_TRY(remember_fields(*destination, fields, config));
  if (!retags) inherit_late_tags(source->config(), config);
  if (config != before) SLUICE_TRY(destination->alter(config, before));

  // Each step is taken whatever happened before it, so that what was read is stored and counted.
  Outcome<> outcome = copy_records(options, source, copier, mirrors);
  Outcome<> finished = copier.finish();
  catch_up_archive(*destination);
  Outcome<> closed = destination.close();
  if (outcome) outcome = finished ? std::move(closed) : std::move(finished);
  source.print_new_notices();
  transform.warn_of_missing_fields();
  outcome = report_copy(options, copier.totals(), std::move(outcome));
  if (!options.stats) return outcome;
  return end_with_stats(std::move(outcome), copier.stats(), source.engine().info(), start);
}

}  // namespace

Command copy_command() {
  return make_command<CopyRequest>(
      "copy", "Copy records to another stream exactly once, routed anew by key",
      "events apac --tag data.region:APAC --key data.owner", declare_flags, run);
}

}  // namespace sluice::cli
