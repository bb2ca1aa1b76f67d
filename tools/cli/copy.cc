#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/filter_options.h"
#include "cli/read_report.h"
#include "cli/remembered_fields.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/stop.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "ingest/input/field_extractor.h"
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
  std::string name = "copy";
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
  flags.value("--from", kFrom, options.from, "Where the first run starts (default first)");
  declare_flags(flags, options.filter);
  flags.repeated("--partition", kPartition, options.partitions,
                 "Only this partition of SOURCE. Repeats");
  flags.value("--name", text_syntax("NAME"), options.name,
              "Tells this copy from others between the same streams");
  flags.toggle("--follow", options.follow, "At the end, wait for more");
  flags.toggle("--skip-damaged", options.skip_damaged, "Warn of damaged records, and go on");
  flags.toggle("--stats", options.stats, "End with what was read, as JSON on standard error");
  flags.toggle("--json", options.json, "End with the counts as JSON on standard output");
}

// How long a copy that follows may take to notice a signal.
constexpr auto kStopInterval = std::chrono::milliseconds(100);

// Gives each record the key that a field of its body holds.
class Rekeyer {
 public:
  // `is_new` is false if the source's keys are known to come from that field.
  Rekeyer(const std::string& field, bool is_new)
      : extractor_({.key = field}, std::nullopt, false), is_new_(is_new) {}

  Result<bool> operator()(const RecordView& record, Draft& draft) {
    if (record.tombstone() && !is_new_) return true;
    const bool is_json = parser_.parse(record.body());
    if (record.tombstone() && (!is_json || parser_.find(field().path).type == kMissing)) {
      ++tombstones_left_out_;  // Under its old key, it could delete an unrelated record.
      return false;
    }
    if (is_json) {
      const Attributes& attributes = extractor_.extract(parser_, faults_);
      extractor_.count(attributes);
      draft.record.key = attributes.key;
    } else {
      faults_.push_back("--key needs JSON, and its body is " + parser_.fault());
    }
    if (faults_.empty()) return true;
    return std::unexpected(Error{ErrorCode::kInvalidArgument,
                                 faults_.front() + "; leave such records out with a filter, " +
                                     "in a copy to a new stream if this one has stored any"});
  }

  void warn_of_missing_keys() const {
    if (const std::uint64_t missing = field().records_without) {
      warn(fmt::format("{}: {} had no such field, and got no key", field().flag(),
                       counted(missing, "record")));
    }
    if (tombstones_left_out_ > 0) {
      warn(fmt::format("{}: {} had no such field, and so deleted nothing in the copy",
                       field().flag(), counted(tombstones_left_out_, "tombstone")));
    }
  }

 private:
  static constexpr auto kMissing = JsonValue::Type::kMissing;

  const FieldExtractor::Field& field() const { return extractor_.fields().front(); }

  JsonParser parser_;
  FieldExtractor extractor_;
  bool is_new_;
  std::vector<std::string> faults_;
  std::uint64_t tombstones_left_out_ = 0;
};

Outcome<ReportingStream> open_destination(const ReportingStream& source,
                                          const std::string& directory) {
  Result<Stream> stream = source.engine().open(directory);
  if (!stream && stream.error().code == ErrorCode::kNotFound) {
    stream =
        source.engine().create(directory, {.max_record_bytes = source->config().max_record_bytes});
    if (stream) say(fmt::format("created the stream {} with one partition", directory));
  }
  if (!stream) return std::unexpected(stream.error());
  return ReportingStream(source.engine(), *std::move(stream));
}

// What the destination remembers once it has the source's records, which keep their tags, times
// and headers.
Outcome<Fields> destination_fields(const CopyRequest& options, const Fields& of_source,
                                   const Fields& remembered) {
  Fields fields =
      SLUICE_TRY(complete_fields({.key = options.key}, remembered, options.destination));
  if (remembered.empty()) {
    fields = of_source;
    if (options.key) fields.key = options.key;
  } else if (!std::ranges::is_permutation(fields.tags, of_source.tags) && !fields.tags.empty()) {
    warn(fmt::format("copied records keep the tags that they have in {}, which are not {}'s",
                     options.source, options.destination));
  }
  return fields;
}

Outcome<> copy_records(const CopyRequest& options, Copier& copier) {
  Progress progress(!options.follow);
  const auto timeout = options.follow ? kStopInterval : std::chrono::milliseconds(0);
  bool hinted = false;
  while (!stop_requested()) {
    const Slice slice = SLUICE_TRY(advise_on_damage(copier.next(timeout), options.skip_damaged));
    warn_of_loss(slice);
    if (slice.caught_up() && !hinted) {
      hinted = hint_at_names(copier.reader().stats(), copier.reader().unmatched_names());
    }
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

Outcome<> run(const CopyRequest& options) {
  const auto start = std::chrono::steady_clock::now();
  CopyOptions wanted{.name = options.name,
                     .reading = {.from = options.from.value_or(From::first()),
                                 .partitions = options.partitions,
                                 .follow = options.follow,
                                 .skip_damaged = options.skip_damaged},
                     .filter_label = as_flags(options.filter)};
  wanted.reading.filter = SLUICE_TRY(make_filter(options.filter));
  SLUICE_TRY(check_fields({.key = options.key}));

  ReportingStream source = SLUICE_TRY(ReportingStream::for_reading(options.source));
  SLUICE_TRY(blame_arguments(source->reader(wanted.reading)));  // Before a destination is made.
  for (const std::string& warning : tag_filter_warnings(source->config(), options.filter.tags)) {
    warn(warning);
  }
  if (source->config().compact && !wanted.filter_label->empty()) {
    warn(
        "the filter also applies to tombstones: one that it leaves out deletes nothing in the "
        "copy");
  }
  ReportingStream destination = SLUICE_TRY(open_destination(source, options.destination));
  const Fields of_source = remembered_fields(source->config());
  const Fields fields =
      SLUICE_TRY(destination_fields(options, of_source, remembered_fields(destination->config())));

  std::optional<Rekeyer> rekeyer;
  if (fields.key && (options.key || fields.key != of_source.key)) {
    rekeyer.emplace(*fields.key, fields.key != of_source.key);
    wanted.transform = std::ref(*rekeyer);
    wanted.filter_label->append(wanted.filter_label->empty() ? "--key " : " --key ") += *fields.key;
  }
  Copier copier = SLUICE_TRY(blame_arguments(Copier::start(*source, *destination, wanted)));
  StreamConfig config = destination->config();
  SLUICE_TRY(remember_fields(*destination, fields, config));
  inherit_late_tags(source->config(), config);
  if (config != destination->config()) SLUICE_TRY(destination->alter(config));

  // Each step is taken whatever happened before it, so that what was read is stored and counted.
  Outcome<> outcome = copy_records(options, copier);
  Outcome<> finished = copier.finish();
  Outcome<> closed = destination.close();
  if (outcome) outcome = finished ? std::move(closed) : std::move(finished);
  source.print_new_notices();
  if (rekeyer) rekeyer->warn_of_missing_keys();
  outcome = report_copy(options, copier.totals(), std::move(outcome));
  if (!options.stats) return outcome;
  return end_with_stats(std::move(outcome), copier.reader().stats(), source.engine().info(), start);
}

}  // namespace

Command copy_command() {
  return make_command<CopyRequest>(
      "copy", "Copy records to another stream exactly once, routed anew by key",
      "events apac --tag data.region:APAC --key data.owner", declare_flags, run);
}

}  // namespace sluice::cli
