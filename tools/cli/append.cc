#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cli/append_options.h"
#include "cli/archive_report.h"
#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "ingest/follow/follower.h"
#include "ingest/input/envelope.h"
#include "ingest/input/remembered_fields.h"
#include "ingest/load.h"

namespace sluice::cli {
namespace {

Outcome<std::optional<LinePattern>> compile_pattern(const AppendOptions& options) {
  if (!options.pattern) return std::nullopt;
  LinePattern pattern = SLUICE_TRY(LinePattern::compile(*options.pattern));
  const std::vector<std::string> groups = pattern.group_names();
  const FieldExtractor given(options.fields, options.id_field, false);
  for (const FieldExtractor::Field& field : given.fields()) {
    if (std::ranges::count(groups, field.path) > 0) continue;
    return wrong_call("{}: --pattern has no group (?P<{}>...){}", field.flag(), field.path,
                      groups.empty() ? "" : "; it has " + join(groups, ", "));
  }
  return pattern;
}

Outcome<std::vector<InputFile>> inspect_inputs(std::vector<std::string> paths) {
  if (paths.empty()) paths.emplace_back("-");
  std::vector<InputFile> inputs(paths.size());
  for (std::size_t i = 0; i < paths.size(); ++i) {
    inputs[i] = SLUICE_TRY(InputFile::inspect(paths[i]));
  }
  return inputs;
}

Outcome<ReportingStream> open_or_create(const AppendOptions& options) {
  const std::string& directory = options.stream;
  Engine engine = SLUICE_TRY(start_engine(GuestRights::kAdminister));
  Result<Stream> stream = engine.open(directory, {.guest = GuestRights::kAll});
  if (!stream && stream.error().code == ErrorCode::kNotFound) {
    if (!options.envelope) SLUICE_TRY(check_time_rules_have_field(options.fields));
    stream = engine.create(directory);
    if (stream) say(fmt::format("created the stream {} with default settings", directory));
  }
  if (!stream) return std::unexpected(stream.error());
  SLUICE_TRY(refuse_replica(*stream, "publish to the cluster with a client"));
  return ReportingStream(std::move(engine), *std::move(stream));
}

Outcome<Fields> choose_fields(const AppendOptions& options, InputFormat format,
                              const Fields& remembered) {
  if (format == InputFormat::kRecords) return Fields{};
  if (format == InputFormat::kLines && !options.pattern) {
    if (!remembered.empty()) {
      warn(fmt::format("lines have no fields, so these records go without the stream's {}",
                       as_flags(remembered)));
    }
    return Fields{};
  }
  Fields fields = SLUICE_TRY(complete_fields(options.fields, remembered, options.stream));
  if (options.envelope && fields.tags.empty()) fields.tags.emplace_back(kEnvelopeTypeField);
  if (options.envelope && !fields.time) fields.time = kEnvelopeTimeField;
  SLUICE_TRY(check_time_rules_have_field(fields));
  return fields;
}

void warn_of_missing_fields(const LoadTotals& totals, const AppendOptions& options) {
  using Role = FieldExtractor::Field::Role;
  for (const FieldExtractor::Field& field : totals.fields) {
    const std::uint64_t missing = field.records_without;
    if (missing == 0) continue;
    if (options.tombstones && field.role != Role::kKey) {
      if (field.role != Role::kTag) continue;
      warn(fmt::format("{}: {} had none, so a reader that filters by it will miss the deletion",
                       field.flag(), counted(missing, "tombstone")));
    } else if (missing == totals.records_seen) {
      warn(fmt::format(
          "{}: no record had this field; if it is misspelled, correct it with sluice alter {}",
          field.flag(), shell_word(options.stream)));
    } else if (field.role == Role::kTime) {
      warn(fmt::format("{}: {} had none, and got the time of the append", field.flag(),
                       counted(missing, "record")));
    }
  }
}

std::string summary(const AppendOptions& options, const LoadTotals& counts) {
  std::string text =
      fmt::format("appended {} to {}", counted(counts.appended, "record"), options.stream);
  if (counts.duplicates > 0) text += ", skipped " + counted(counts.duplicates, "duplicate");
  if (counts.rejected > 0) {
    text += fmt::format(", rejected {} (see {})", counts.rejected, *options.rejects);
  }
  return text;
}

Outcome<> report(const AppendOptions& options, const LoadTotals& counts, bool is_guest,
                 Outcome<> outcome) {
  if (options.json) {
    Outcome<> printed = print(fmt::format(R"({{"appended":{},"duplicates":{},"rejected":{}}})"
                                          "\n",
                                          counts.appended, counts.duplicates, counts.rejected));
    if (outcome) outcome = std::move(printed);
  } else if (outcome) {
    say(summary(options, counts));
  }
  if (!outcome) {
    // The writer may have died between storing a batch and saying so.
    const char* const known = is_guest ? "confirmed" : "stored";
    outcome.error().message +=
        counts.appended == 0
            ? fmt::format(". No record was {}", known)
            : fmt::format(". {} before that {} {}", counted(counts.appended, "record"),
                          counts.appended == 1 ? "was" : "were", known);
  }
  return outcome;
}

Outcome<> load_as_one(const Stream& stream, const LoadPlan& plan, const AppendOptions& options,
                      std::span<const InputFile> inputs, LoadTotals& totals) {
  const std::unique_ptr<Load> load = SLUICE_TRY(Load::start(stream, plan, options.producer));
  if (options.files.empty() && ::isatty(STDIN_FILENO) == 1) {
    say("reading records from the terminal; end with Ctrl-D");
  }
  Outcome<> outcome = load->finish(load->ingester().run(inputs));
  totals = load->totals();
  return outcome;
}

Outcome<> run(const AppendOptions& options) {
  const InputFormat format = SLUICE_TRY(check_call(options));
  const std::optional<LinePattern> pattern = SLUICE_TRY(compile_pattern(options));
  const bool file_by_file = options.follow || options.each_file;
  const FileSet file_set{.patterns = options.files, .follows = options.follow};
  std::vector<InputFile> inputs;
  if (file_by_file) {
    SLUICE_TRY(check_file_set(file_set));
  } else {
    inputs = SLUICE_TRY(inspect_inputs(options.files));
  }
  std::optional<RejectsFile> rejects;
  if (options.rejects) {
    rejects = SLUICE_TRY(RejectsFile::open(*options.rejects, inputs, options.producer));
  }

  ReportingStream stream = SLUICE_TRY(open_or_create(options));
  const StreamConfig config = stream->config();
  const Fields found = remembered_fields(config);
  const Fields fields = SLUICE_TRY(choose_fields(options, format, found));
  auto remember_once = [&, is_done = false]() mutable {
    return std::exchange(is_done, true) ? Outcome<>() : remember_for_append(*stream, fields, found);
  };
  if (options.expected_offset && config.partitions > 1 && !fields.key) {
    return wrong_call(
        "{} has {} partitions, each with offsets of its own, so --expect-offset needs records "
        "whose --key takes them all to one",
        options.stream, config.partitions);
  }
  if (options.producer) SLUICE_TRY(check_producer_kind(*stream, *options.producer, file_by_file));
  // A pipe may never end, so a stop is its normal ending. A file that is left unread is a failure.
  const bool open_ended = file_by_file ? options.follow : !inputs.back().size_bytes;
  LoadPlan plan{.acks = {.print = options.acks, .stop_when_unread = open_ended},
                .expected_offset = options.expected_offset};
  plan.ingest = IngestOptions{.format = format,
                              .encoding = options.encoding,
                              .layout = options.layout,
                              .csv = options.csv,
                              .pattern = pattern,
                              .unmatched = options.unmatched,
                              .partial_line = options.partial_line,
                              .fields = fields,
                              .id_field = options.id_field,
                              .envelope = options.envelope,
                              .tombstones = options.tombstones,
                              .stop_ends_last_input = open_ended,
                              .shows_progress = !options.follow,
                              .rejects = rejects ? &*rejects : nullptr,
                              .before_first_record = std::ref(remember_once)};

  LoadTotals totals;
  Outcome<> outcome = file_by_file
                          ? load_each_file(*stream, plan, options.producer, file_set, totals)
                          : load_as_one(*stream, plan, options, inputs, totals);
  // An empty input is a way to set the fields; one that was all rejected is not.
  if (outcome && totals.rejected == 0) outcome = remember_once();
  catch_up_archive(*stream);
  if (Outcome<> closed = stream.close(); outcome) outcome = std::move(closed);
  if (outcome || totals.appended > 0) warn_of_missing_fields(totals, options);
  return report(options, totals, stream->is_guest(), std::move(outcome));
}

}  // namespace

Command append_command() {
  return make_command<AppendOptions>(
      "append", "Append JSON, CSV or lines of text, making the stream if it is missing",
      "events cases.jsonl --tag data.region --key case_id --time occurred_at", declare_flags, run);
}

}  // namespace sluice::cli
