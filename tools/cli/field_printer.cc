#include "cli/field_printer.h"

#include <algorithm>
#include <array>

#include "common/console.h"
#include "common/text.h"
#include "common/time_text.h"

namespace sluice::cli {
namespace {

using FieldType = FieldValue::Type;

// In the order of FieldPrinter::Part.
constexpr std::array<std::string_view, 8> kPartNames{
    "@partition", "@offset", "@time", "@append_time", "@key", "@tags", "@body", "@tombstone"};

bool is_finite_number(const FieldValue& value) {
  return value.type == FieldType::kNumber && !value.text.contains('n');  // As in inf and nan.
}

bool begins_formula(std::string_view text) {
  constexpr std::array<std::string_view, 8> kSigns{"=",      "+",      "-",      "@",
                                                   "\uff1d", "\uff0b", "\uff0d", "\uff20"};
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return text.starts_with(sign); });
}

// A spreadsheet runs a cell that begins with a sign, in quotes or not, unless an apostrophe is in
// front. One that cuts at semicolons or tabs sees no quotes, so for it a cell begins after each.
void append_csv_text(std::string& out, std::string_view text) {
  const bool is_quoted = text.find_first_of(",;\t\"\r\n") != std::string_view::npos ||
                         text.starts_with(' ') || text.ends_with(' ');
  if (is_quoted) out += '"';
  bool may_begin_cell = true;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (may_begin_cell && begins_formula(text.substr(at))) out += '\'';
    out.append(byte == '"' ? 2 : 1, byte);
    may_begin_cell = byte == ';' || byte == '\t' || byte == '\r' || byte == '\n' ||
                     (may_begin_cell && (byte == ' ' || byte == '"'));
  }
  if (is_quoted) out += '"';
}

void append_csv(std::string& out, const FieldValue& value) {
  if (is_finite_number(value)) {
    out += value.text;
  } else if (value.type != FieldType::kBinary && is_utf8(value.text)) {
    append_csv_text(out, value.text);
  } else {
    std::string quoted;
    append_json_base64(quoted, value.text);
    out.append("base64:").append(quoted, 1, quoted.size() - 2);
  }
}

}  // namespace

Outcome<FieldPrinter> FieldPrinter::make(std::vector<std::string> names, bool as_csv) {
  if (names.empty()) names = {"@partition", "@offset", "@time", "@key", "@tags", "@body"};
  std::vector<Column> columns;
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    Column column{.name = name};
    const auto* const part = std::ranges::find(kPartNames, name);
    if (part == kPartNames.end()) {
      paths.push_back(name);
    } else {
      column.part = static_cast<Part>(part - kPartNames.begin());
      if (std::ranges::count(names, name.substr(1)) == 0) column.name.erase(0, 1);
    }
    if (std::ranges::count(names, name) > 1) {
      return wrong_call("--fields has {} twice; give it once", excerpt(name));
    }
    column.json_member = json_string(column.name) + ':';
    columns.push_back(std::move(column));
  }
  return FieldPrinter(std::move(columns), SLUICE_TRY(blame_arguments(FieldFinder::make(paths))),
                      as_csv);
}

bool FieldPrinter::shows_tombstones() const {
  return std::ranges::any_of(columns_,
                             [](const Column& each) { return each.part == Part::kTombstone; });
}

std::string FieldPrinter::csv_header() const {
  std::string line;
  for (const Column& column : columns_) {
    if (&column != &columns_.front()) line += ',';
    append_csv_text(line, column.name);
  }
  return line;
}

Result<> FieldPrinter::append(std::string& out, std::uint32_t partition, const RecordView& record) {
  const FieldValue* next_field = SLUICE_TRY(finder_.find(record)).data();
  has_printed_ = true;
  const std::size_t start = out.size();
  if (!as_csv_) out += '{';
  for (Column& column : columns_) {
    const FieldValue value =
        column.part ? value_of(*column.part, partition, record) : *next_field++;
    column.was_found |= column.part || value.type != FieldType::kMissing;
    if (&column != &columns_.front()) out += ',';
    if (as_csv_) {
      append_csv(out, value);
    } else {
      append_json(out.append(column.json_member), value);
    }
  }
  if (!as_csv_) out += '}';
  if (out.size() == start) out += R"("")";  // An empty line would be no row.
  return {};
}

FieldValue FieldPrinter::value_of(Part part, std::uint32_t partition, const RecordView& record) {
  switch (part) {
    case Part::kPartitionNumber:
    case Part::kOwnOffset:
      part_text_ = std::to_string(part == Part::kOwnOffset ? record.offset() : partition);
      return {FieldType::kNumber, part_text_};
    case Part::kTime:
    case Part::kAppendTime:
      part_text_ = format_time(part == Part::kTime ? record.time() : record.append_time());
      return {FieldType::kString, part_text_};
    case Part::kKey:
      return record.key() ? FieldValue{FieldType::kString, *record.key()} : FieldValue();
    case Part::kTags:
      part_text_ = "[";
      for (const std::string_view tag : record.tags()) {
        append_json_string(part_text_.append(part_text_.size() > 1 ? "," : ""), tag);
      }
      return {FieldType::kJson, part_text_ += ']'};
    case Part::kBody:
      return {FieldType::kJson, record.body()};
    case Part::kTombstone:
      break;
  }
  return {FieldType::kBoolean, record.tombstone() ? "true" : "false"};
}

// What claims to be JSON and is not is printed as text.
void FieldPrinter::append_json(std::string& out, const FieldValue& value) {
  if (value.type == FieldType::kMissing) {
    out += "null";
  } else if (value.type == FieldType::kBoolean ||
             (value.type == FieldType::kNumber && parser_->parse(value.text))) {
    out += value.text;
  } else if (value.type == FieldType::kJson && parser_->parse(value.text)) {
    out += parser_->minified();
  } else if (value.type != FieldType::kBinary && is_utf8(value.text)) {
    append_json_string(out, value.text);
  } else {
    append_json_base64(out.append(R"({"base64":)"), value.text);
    out += '}';
  }
}

void FieldPrinter::warn_of_missing_fields() const {
  for (const Column& column : columns_) {
    if (column.was_found || !has_printed_) continue;
    warn(fmt::format("--fields: no record that was read had a value for {}{}", excerpt(column.name),
                     std::ranges::count(kPartNames, '@' + column.name) > 0
                         ? "; the record's own is @" + column.name
                         : ""));
  }
}

}  // namespace sluice::cli
