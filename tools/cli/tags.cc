#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/read_report.h"
#include "cli/survey_report.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/quantities.h"
#include "common/stop.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "common/value_counts.h"
#include "ingest/input/json_parser.h"
#include "sluice/limits.h"

namespace sluice::cli {
namespace {

struct TagsOptions {
  std::string stream;
  std::optional<std::string> field;
  bool json = false;
};

void declare_flags(Flags& flags, TagsOptions& options) {
  flags.stream(options.stream);
  flags.value("FIELD", any_text_syntax(""), options.field,
              "Count the records of each value, by reading them all. '' is for tags with no colon");
  flags.toggle("--json", options.json, "Print JSON");
}

constexpr std::size_t kMaxCountedValues = 1'000'000;
constexpr std::size_t kMaxCountedTextBytes = std::size_t{64} << 20;

Outcome<> list_tag_fields(const TagsOptions& options, ReportingStream& stream) {
  const Survey survey = SLUICE_TRY(stream->survey());
  stream.print_new_notices();
  warn_of_unsurveyed_chunks(survey);
  if (survey.fields.size() == limits::kMaxTaggedFields) {
    warn(fmt::format("there may be more fields than these first {}", survey.fields.size()));
  } else if (survey.fields.empty() && survey.unsurveyed_chunks == 0) {
    say(fmt::format("{} has no tags; sluice append --tag FIELD tags new records", options.stream));
  }
  return print(options.json ? tag_fields_json(survey) + '\n' : tag_fields_table(survey));
}

struct FieldCounts {
  void add(const RecordView& record, std::string_view field) {
    ++records;
    bool has_field = false;
    for (const std::string_view tag : record.tags()) {
      const std::optional<std::string_view> value = value_in(tag, field);
      if (!value) continue;
      has_field = true;
      values.add(*value, records);
    }
    if (!has_field) ++records_without;
  }

  // A field's own name may hold colons.
  static std::optional<std::string_view> value_in(std::string_view tag, std::string_view field) {
    if (field.empty()) return tag.contains(':') ? std::nullopt : std::optional(tag);
    if (!tag.starts_with(field) || !tag.substr(field.size()).starts_with(':')) return std::nullopt;
    return tag.substr(field.size() + 1);
  }

  ValueCounts values{kMaxCountedValues, kMaxCountedTextBytes};
  std::uint64_t records = 0;
  std::uint64_t records_without = 0;
};

Outcome<FieldCounts> count_values(const Stream& stream, std::string_view field) {
  Reader reader = SLUICE_TRY(stream.reader({.follow = false}));
  FieldCounts counts;
  Progress progress;
  while (!stop_requested()) {
    const Slice slice = SLUICE_TRY(reader.next());
    if (slice.caught_up()) return counts;
    warn_of_loss(slice);
    for (const RecordView& record : slice) {
      if (!record.tombstone()) counts.add(record, field);
    }
    if (progress.due()) progress.show(counted(counts.records, "record"));
  }
  return stopped(fmt::format("stopped by a signal after {}", counted(counts.records, "record")));
}

Outcome<> print_counts_as_json(const FieldCounts& counts, std::string_view field) {
  Output output;
  std::string& out = output.buffer();
  out += fmt::format(R"({{"field":{},"records":{},"records_without":{},"complete":{},"values":[)",
                     json_string(field), counts.records, counts.records_without,
                     counts.values.has_every_value());
  std::string_view separator;
  for (const auto& [value, records] : counts.values.sorted()) {
    out += std::exchange(separator, ",");
    // With U+FFFD for their bad bytes, two values could look like one.
    if (is_utf8(value)) {
      append_json_string(out += R"({"value":)", value);
    } else {
      append_json_base64(out += R"({"value_base64":)", value);
    }
    out += fmt::format(R"(,"records":{}}})", records);
    SLUICE_TRY(output.flush_if_full());
  }
  out += "]}\n";
  return output.flush();
}

Outcome<> print_counts_as_text(const FieldCounts& counts) {
  const std::vector<ValueCounts::Count> sorted = counts.values.sorted();
  if (sorted.empty()) return {};
  constexpr std::string_view kHeading = "records";
  const std::size_t width =
      std::max(kHeading.size(), std::to_string(sorted.front().records).size());
  Output output;
  output.buffer() += fmt::format("{:{}}  value\n", kHeading, width);
  for (const auto& [value, records] : sorted) {
    output.buffer() += fmt::format("{:<{}}  {}\n", records, width, printable(value));
    SLUICE_TRY(output.flush_if_full());
  }
  return output.flush();
}

Outcome<> run(const TagsOptions& options) {
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_reading(options.stream));
  if (!options.field) return list_tag_fields(options, stream);

  const FieldCounts counts = SLUICE_TRY(count_values(*stream, *options.field));
  stream.print_new_notices();
  SLUICE_TRY(options.json ? print_counts_as_json(counts, *options.field)
                          : print_counts_as_text(counts));
  if (counts.records_without == counts.records) {
    say(fmt::format("no record has a tag of the field {}; sluice tags {} lists the fields",
                    excerpt(*options.field), shell_word(options.stream)));
  } else if (counts.records_without > 0 && !options.json) {
    say(fmt::format("{} of the {} had no such tag", counts.records_without,
                    counted(counts.records, "record")));
  }
  if (counts.values.has_every_value()) return {};
  return fail(
      "there are more values than the limit of {}, or {} together, so only the first that were met "
      "are listed; count another with sluice read --tag FIELD:VALUE --count",
      kMaxCountedValues, format_size(kMaxCountedTextBytes));
}

}  // namespace

Command tags_command() {
  return make_command<TagsOptions>("tags", "List the fields of the tags, or count a field's values",
                                   "events data.region", declare_flags, run);
}

}  // namespace sluice::cli
