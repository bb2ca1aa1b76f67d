#include "cli/append_options.h"

#include "cli/filter_options.h"
#include "ingest/input/decoding.h"
#include "ingest/input/remembered_fields.h"

namespace sluice::cli {
namespace {

constexpr Syntax<InputFormat> kInputFormat{
    "json|csv|lines|records", "json, csv, lines or records", [](std::string_view text) {
      return choose<InputFormat>(text, {{"json", InputFormat::kJson},
                                        {"csv", InputFormat::kCsv},
                                        {"lines", InputFormat::kLines},
                                        {"records", InputFormat::kRecords}});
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
constexpr Syntax<std::string> kEncoding{
    "NAME", "an encoding such as windows-1252, shift_jis or utf-16le", [](std::string_view text) {
      return is_known_encoding(std::string(text)) ? std::optional<std::string>(text) : std::nullopt;
    }};
constexpr Syntax<int> kYear{
    "YEAR|recent", "a year from 1678 to 2261, or recent", [](std::string_view text) {
      if (text == "recent") return std::optional(TimeRules::kRecentYear);
      const std::uint64_t year = parse_count(text).value_or(0);
      return year >= 1678 && year <= 2261 ? std::optional(static_cast<int>(year)) : std::nullopt;
    }};
constexpr Syntax<char> kSeparator{"CHARACTER", "tab, or one ASCII character but a quote",
                                  [](std::string_view text) {
                                    if (text == "tab" || text == "\\t") return std::optional('\t');
                                    const bool fits = text.size() == 1 && (text[0] & 0x80) == 0 &&
                                                      !std::string_view("\"\r\n").contains(text[0]);
                                    return fits ? std::optional(text[0]) : std::nullopt;
                                  }};
constexpr Syntax<DecimalMark> kDecimalMark{
    "point|comma", "point or comma", [](std::string_view text) {
      return choose<DecimalMark>(text,
                                 {{"point", DecimalMark::kPoint}, {"comma", DecimalMark::kComma}});
    }};
constexpr Syntax<TotalRow> kTotalRow{
    "keep|skip", "keep or skip", [](std::string_view text) {
      return choose<TotalRow>(text, {{"keep", TotalRow::kKeep}, {"skip", TotalRow::kSkip}});
    }};
constexpr Syntax<Unmatched> kUnmatched{
    "reject|join|keep", "reject, join or keep", [](std::string_view text) {
      return choose<Unmatched>(
          text,
          {{"reject", Unmatched::kReject}, {"join", Unmatched::kJoin}, {"keep", Unmatched::kKeep}});
    }};

void declare_csv_flags(Flags& flags, CsvLayout& csv) {
  flags.value("--separator", kSeparator, csv.separator, "CSV: what sets cells apart");
  flags.value("--header-line", kCount, csv.header_line, "CSV: the line that names the columns");
  flags.value("--data-line", kCount, csv.data_line, "CSV: the line on which the rows begin");
  flags.value("--columns", kNameList, csv.columns,
              "CSV: the columns' names, where no line has them, or in place of --header-line's");
  flags.value("--decimal", kDecimalMark, csv.decimal, "CSV: the decimal mark");
  flags.repeated("--text", text_syntax("COLUMN"), csv.text_columns,
                 "CSV: store this column as text, though it holds numbers. Repeats");
  flags.value("--total-row", kTotalRow, csv.total_row, "CSV: what becomes of a last row of totals");
  flags.toggle("--pad-rows", csv.pad_rows, "CSV: a short row has empty cells at its end");
  flags.toggle("--no-quotes", csv.no_quotes, "CSV: a quote is a character like any other");
}

Outcome<InputFormat> choose_format(const AppendOptions& options) {
  struct Implied {
    bool is_given;
    InputFormat format;
    std::string_view flags;
  };
  const std::initializer_list<Implied> all{
      {options.format.has_value(), options.format.value_or(InputFormat::kJson), "--format"},
      {options.pattern.has_value(), InputFormat::kLines, "--pattern, which is for lines,"},
      {options.csv != CsvLayout(), InputFormat::kCsv, "the flags for CSV"},
      {options.layout.arrays || options.layout.records_at || options.envelope, InputFormat::kJson,
       "--arrays, --records-at and --envelope, which describe JSON,"}};
  const Implied* first = nullptr;
  for (const Implied& implied : all) {
    if (!implied.is_given) continue;
    if (first == nullptr) first = &implied;
    if (first->format == implied.format) continue;
    return wrong_call("{} and {} do not agree; leave one out", implied.flags, first->flags);
  }
  return first ? first->format : InputFormat::kJsonOrCsv;
}

}  // namespace

void declare_flags(Flags& flags, AppendOptions& options) {
  flags.stream(options.stream);
  flags.repeated("FILE", text_syntax(""), options.files,
                 "JSON Lines, an array, indented documents or CSV; plain, gzip or zstd\n"
                 "(default, or -: standard input)");
  declare_flags(flags, options.fields);
  flags.value("--time-year", kYear, options.fields.time_rules.year,
              "For times that have none, as in syslog. recent is the last twelve months");
  flags.value("--producer", text_syntax("NAME"), options.producer,
              "Store each record once, however often this command is run");
  flags.value("--id", kField, options.id_field,
              "The producer's increasing id (default: the position in the input)");
  flags
      .toggle("--follow", options.follow,
              "Wait for the files to grow, through rotation and truncation. A FILE may be a\n"
              "pattern in quotes")
      .excludes("--id")
      .excludes("--records-at")
      .excludes("--expect-offset");
  flags
      .toggle("--each-file", options.each_file,
              "The producer keeps its place in each file, whatever its name, as with --follow")
      .needs("--producer")
      .excludes("--id");
  flags
      .value("--expect-offset", kOffset, options.expected_offset,
             "Append only if the first record gets this offset, and the rest follow it")
      .excludes("--producer");
  flags.toggle("--envelope", options.envelope,
               "Require a valid event_id, event_type, occurred_at and data");
  flags.toggle("--tombstones", options.tombstones, "Each record says that its key is deleted");
  flags.value("--rejects", text_syntax("FILE"), options.rejects,
              "Add bad records to FILE with their reasons, and go on");
  flags.value("--format", kInputFormat, options.format,
              "lines takes any text, one record a line; records takes what read --format json\n"
              "prints (default: json or csv, by the content)");
  flags.value("--encoding", kEncoding, options.encoding, "Of text that is not UTF-8");
  flags.value("--pattern", text_syntax("REGEX"), options.pattern,
              "Store lines, whose fields are its named groups, such as (?P<level>\\w+)");
  flags
      .value("--unmatched", kUnmatched, options.unmatched,
             "A line that it does not match is bad, joins the record before, or is stored alone")
      .needs("--pattern");
  declare_csv_flags(flags, options.csv);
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

Outcome<InputFormat> check_call(const AppendOptions& options) {
  if (options.id_field && !options.producer) {
    return wrong_call("--id numbers the records of a named producer; add --producer NAME");
  }
  if ((options.follow || options.each_file) && options.files.empty()) {
    return wrong_call(
        "--follow and --each-file need files; a pipe is read to its end without them");
  }
  const InputFormat format = SLUICE_TRY(choose_format(options));
  const bool names_fields = !options.fields.empty() || options.id_field;
  if (format == InputFormat::kLines && !options.pattern && names_fields) {
    return wrong_call(
        "--format lines has no fields for --tag, --key, --time, --header or --id; leave them out, "
        "or make fields with --pattern");
  }
  if (format == InputFormat::kLines && !options.pattern && options.tombstones) {
    return wrong_call("a tombstone needs a key, and --format lines has no fields; append JSON");
  }
  if (format == InputFormat::kRecords && (names_fields || options.tombstones)) {
    return wrong_call(
        "with --format records, each record brings its own tags, key, time, headers and tombstone "
        "mark; leave those flags and --id out");
  }
  if (options.id_field && options.unmatched == Unmatched::kJoin) {
    return wrong_call("lines that are joined late would repeat an id; leave --id out");
  }
  if (options.layout.arrays && options.layout.records_at) {
    return wrong_call("--records-at already says where the records are; leave --arrays out");
  }
  SLUICE_TRY(check_fields(options.fields));
  return format;
}

}  // namespace sluice::cli
