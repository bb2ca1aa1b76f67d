#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/remembered_fields.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "ingest/ingester.h"
#include "ingest/input/envelope.h"
#include "ingest/input/fields.h"
#include "ingest/input/input_format.h"

namespace sluice::cli {
namespace {

struct AppendOptions {
  std::string stream;
  std::vector<std::string> files;  // None, or "-", is standard input.
  Fields fields;
  std::optional<std::string> producer;
  std::optional<std::string> id_field;
  std::optional<std::uint64_t> expected_offset;
  bool envelope = false;
  bool tombstones = false;
  std::optional<std::string> rejects;
  InputFormat format = InputFormat::kJson;
  JsonLayout layout;
  std::optional<PartialLine> partial_line;
  bool acks = false;
  bool json = false;
};

constexpr Syntax<InputFormat> kInputFormat{
    "json|lines", "json or lines", [](std::string_view text) {
      return choose<InputFormat>(text,
                                 {{"json", InputFormat::kJson}, {"lines", InputFormat::kLines}});
    }};

constexpr Syntax<ArrayUse> kArrayUse{
    "pages|rows", "pages or rows", [](std::string_view text) {
      return choose<ArrayUse>(text, {{"pages", ArrayUse::kPages}, {"rows", ArrayUse::kRows}});
    }};
constexpr Syntax<PartialLine> kPartialLine{
    "keep|skip", "keep or skip", [](std::string_view text) {
      return choose<PartialLine>(text,
                                 {{"keep", PartialLine::kKeep}, {"skip", PartialLine::kSkip}});
    }};

void declare_flags(Flags& flags, AppendOptions& options) {
  flags.stream(options.stream);
  flags.repeated("FILE", text_syntax(""), options.files,
                 "JSON Lines, an array or indented documents, plain, gzip or zstd\n"
                 "(default, or -: standard input)");
  declare_flags(flags, options.fields);
  flags.value("--producer", text_syntax("NAME"), options.producer,
              "Store each record once, however often this command is run");
  flags.value("--id", kField, options.id_field,
              "The producer's increasing id (default: the position in the input)");
  flags
      .value("--expect-offset", kOffset, options.expected_offset,
             "Append only if the first record gets this offset, and the rest follow it")
      .excludes("--producer");
  flags.toggle("--envelope", options.envelope,
               "Require a valid event_id, event_type, occurred_at and data");
  flags.toggle("--tombstones", options.tombstones, "Each record says that its key is deleted");
  flags.value("--rejects", text_syntax("FILE"), options.rejects,
              "Add bad records to FILE with their reasons, and go on");
  flags.value("--format", kInputFormat, options.format, "lines takes any text, one record a line");
  flags.value("--records-at", kField, options.layout.records_at,
              "The records are the elements of this array in each document");
  flags.value("--arrays", kArrayUse, options.layout.arrays,
              "A top-level array is a page of records, or is one record (default: pages, if it\n"
              "holds objects or is the whole input)");
  flags.value("--partial-line", kPartialLine, options.partial_line,
              "Store a last line that has no line end, or leave it for a later run");
  flags.toggle("--acks", options.acks, "Print PARTITION FIRST_OFFSET LAST_OFFSET for each confirm");
  flags.toggle("--json", options.json, "End with the counts as JSON on standard output");
}

struct Counts {
  std::uint64_t appended = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t rejected = 0;
};

Outcome<> check_call(const AppendOptions& options) {
  if (options.id_field && !options.producer) {
    return wrong_call("--id numbers the records of a named producer; add --producer NAME");
  }
  if (options.format == InputFormat::kLines &&
      (!options.fields.empty() || options.id_field || options.envelope)) {
    return wrong_call(
        "--format lines has no fields for --tag, --key, --time, --header, --id or --envelope; "
        "leave them out, or append JSON");
  }
  if (options.format == InputFormat::kLines && options.tombstones) {
    return wrong_call("a tombstone needs a key, and --format lines has no fields; append JSON");
  }
  const JsonLayout& layout = options.layout;
  if (options.format == InputFormat::kLines && (layout.arrays || layout.records_at)) {
    return wrong_call(
        "--arrays and --records-at describe JSON; leave them out with --format lines");
  }
  if (layout.arrays && layout.records_at) {
    return wrong_call("--records-at already says where the records are; leave --arrays out");
  }
  return check_fields(options.fields);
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
  return ReportingStream(std::move(engine), *std::move(stream));
}

Outcome<Fields> choose_fields(const AppendOptions& options, const Fields& remembered) {
  if (options.format == InputFormat::kLines) {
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

// Unless another command has changed the fields since this one found `found`.
Outcome<> remember(const Stream& stream, Fields fields, const Fields& found) {
  // Another input may write its times another way: that changes nothing for later ones.
  if (found.time) fields.time_rules = found.time_rules;
  while (!fields.empty()) {
    const StreamConfig before = stream.config();
    StreamConfig after = before;
    SLUICE_TRY(remember_fields(stream, fields, after));
    if (after == before || remembered_fields(before) != found) break;
    const Result<> altered = stream.alter(after, before);
    if (altered || altered.error().code != ErrorCode::kConflict) return altered;
  }
  return {};
}

// Positions and --id values are different numberings: one would silently skip the other's records.
Outcome<> plan_deduplication(const AppendOptions& options, const Producer& producer,
                             std::uint32_t partitions, IngestOptions& plan) {
  if (!options.producer) return {};
  std::vector<ProducerMark> marks = SLUICE_TRY(producer.marks());
  const bool by_position = !options.id_field;
  const auto told = std::ranges::find_if(
      marks, [](const ProducerMark& mark) { return mark.token != ProducerMark::kLostToken; });
  if (told != marks.end() && PrefixCheck::made(*told) != by_position) {
    return fail("producer '{}' stored its records {} --id; do the same now, or use a new name",
                *options.producer, by_position ? "with" : "without");
  }
  const std::string routing = partitions > 1 ? plan.fields.key.value_or("") : "";
  if (by_position) {
    // A key's path has no line end, so no other call gives the same text.
    plan.prefix_check.emplace(std::move(marks), partitions,
                              options.tombstones ? routing + "\ntombstones" : routing);
    plan.first_turn = PrefixCheck::first_turn(*options.producer);
    return {};
  }
  // With another key, a record would meet a partition whose mark does not speak for it.
  if (told != marks.end() && told->token != PrefixCheck::token_with_id(routing)) {
    return fail(
        "producer '{}' stored its records with another --key, so its ids cannot tell what is "
        "stored; keep the key, or use a new name for records that are new",
        *options.producer);
  }
  plan.resend_check.emplace(*options.producer, marks, partitions);
  return {};
}

void warn_of_missing_fields(const FieldExtractor& extractor, const AppendOptions& options) {
  using Role = FieldExtractor::Field::Role;
  for (const FieldExtractor::Field& field : extractor.fields()) {
    const std::uint64_t missing = field.records_without;
    if (missing == 0) continue;
    if (options.tombstones && field.role != Role::kKey) {
      if (field.role != Role::kTag) continue;
      warn(fmt::format("{}: {} had none, so a reader that filters by it will miss the deletion",
                       field.flag(), counted(missing, "tombstone")));
    } else if (missing == extractor.records_seen()) {
      warn(fmt::format(
          "{}: no record had this field; if it is misspelled, correct it with sluice alter {}",
          field.flag(), shell_word(options.stream)));
    } else if (field.role == Role::kTime) {
      warn(fmt::format("{}: {} had none, and got the time of the append", field.flag(),
                       counted(missing, "record")));
    }
  }
}

std::string summary(const AppendOptions& options, const Counts& counts) {
  std::string text =
      fmt::format("appended {} to {}", counted(counts.appended, "record"), options.stream);
  if (counts.duplicates > 0) text += ", skipped " + counted(counts.duplicates, "duplicate");
  if (counts.rejected > 0) {
    text += fmt::format(", rejected {} (see {})", counts.rejected, *options.rejects);
  }
  return text;
}

Outcome<> report(const AppendOptions& options, const Counts& counts, bool is_guest,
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

// Runs every step whatever happened before it, so that what was read is stored and counted.
Outcome<> finish(Outcome<> ingested, BatchWriter& writer, RejectsFile* rejects,
                 ReportingStream& stream) {
  if (rejects) rejects->end_record();
  Outcome<> rejects_kept = rejects ? rejects->sync() : Outcome<>();
  Outcome<> written = writer.finish();
  Outcome<> closed = stream.close();
  SLUICE_TRY(std::move(written));  // If it failed, that is what stopped the input.
  SLUICE_TRY(std::move(ingested));
  SLUICE_TRY(std::move(rejects_kept));
  return closed;
}

Outcome<> run(const AppendOptions& options) {
  SLUICE_TRY(check_call(options));
  const std::vector<InputFile> inputs = SLUICE_TRY(inspect_inputs(options.files));
  std::optional<RejectsFile> rejects_file;
  if (options.rejects) {
    rejects_file = SLUICE_TRY(RejectsFile::open(*options.rejects, inputs, options.producer));
  }
  RejectsFile* const rejects = rejects_file ? &*rejects_file : nullptr;

  ReportingStream stream = SLUICE_TRY(open_or_create(options));
  const StreamConfig config = stream->config();
  const Fields found = remembered_fields(config);
  const Fields fields = SLUICE_TRY(choose_fields(options, found));
  auto remember_once = [&, is_done = false]() mutable {
    return std::exchange(is_done, true) ? Outcome<>() : remember(*stream, fields, found);
  };
  if (options.expected_offset && config.partitions > 1 && !fields.key) {
    return wrong_call(
        "{} has {} partitions, each with offsets of its own, so --expect-offset needs records "
        "whose --key takes them all to one",
        options.stream, config.partitions);
  }
  Producer producer = SLUICE_TRY(
      blame_arguments(stream->producer({.name = options.producer.value_or(""),
                                        .stop_after_error = true,
                                        .compare_duplicates = options.id_field.has_value(),
                                        .refusals_in_receipt = true})));
  // A pipe may never end, so a stop is its normal ending. A file that is left unread is a failure.
  const bool open_ended = !inputs.back().size_bytes;
  IngestOptions plan{.format = options.format,
                     .layout = options.layout,
                     .partial_line = options.partial_line,
                     .fields = fields,
                     .id_field = options.id_field,
                     .envelope = options.envelope,
                     .tombstones = options.tombstones,
                     .stop_ends_last_input = open_ended,
                     .rejects = rejects,
                     .before_first_record = std::ref(remember_once)};
  SLUICE_TRY(plan_deduplication(options, producer, config.partitions, plan));
  if (options.files.empty() && ::isatty(STDIN_FILENO) == 1) {
    say("reading records from the terminal; end with Ctrl-D");
  }

  BatchWriter writer(std::move(producer), config, fields.tags.size(),
                     {.print = options.acks, .stop_when_unread = open_ended});
  if (options.expected_offset) writer.expect_offset(*options.expected_offset);
  Ingester ingester(*stream, writer, std::move(plan));
  Outcome<> outcome = ingester.run(inputs);
  // An empty input is a way to set the fields; one that was all rejected is not.
  if (outcome && ingester.appender().rejected() == 0) outcome = remember_once();
  outcome = finish(std::move(outcome), writer, rejects, stream);

  const Counts counts{.appended = writer.totals().stored,
                      .duplicates = writer.totals().duplicates + ingester.appender().skipped(),
                      .rejected = ingester.appender().rejected()};
  if (outcome || counts.appended > 0) warn_of_missing_fields(ingester.extractor(), options);
  return report(options, counts, stream->is_guest(), std::move(outcome));
}

}  // namespace

Command append_command() {
  return make_command<AppendOptions>(
      "append", "Append JSON records, making the stream if it is missing",
      "events cases.jsonl --tag data.region --key case_id --time occurred_at", declare_flags, run);
}

}  // namespace sluice::cli
