#include "ingest/input/csv_columns.h"

#include <algorithm>

#include "common/text.h"
#include "ingest/input/csv_cells.h"

namespace sluice::cli {
namespace {

struct CellCounts {
  void count(std::string_view cell) {
    if (cell.empty() || stands_for_no_value(cell)) return;
    const auto with_point = spell_number(cell, DecimalMark::kPoint);
    const auto with_comma = spell_number(cell, DecimalMark::kComma);
    const bool has_fraction =
        with_point.value_or("").contains('.') || with_comma.value_or("").contains('.');
    if (has_fraction && !with_comma) shows_point = true;
    if (has_fraction && !with_point) shows_comma = true;
    // Alone, 123 456 789 is as likely a telephone number.
    if (has_fraction || with_point == cell || (with_point && !cell.contains(' '))) {
      ++numbers;
    } else if (spell_boolean(cell)) {
      ++booleans;
    } else if (is_code(cell)) {
      has_code = true;
    } else {
      if (!with_point && !with_comma) ++texts;
      if (is_decorated_number(cell) && decorated++ == 0) decorated_example = cell;
    }
  }

  CsvColumn::Type type() const {
    if (has_code || (shows_point && shows_comma)) return CsvColumn::Type::kText;
    if (numbers > texts + booleans) return CsvColumn::Type::kNumber;
    if (booleans > 0 && numbers + texts == 0) return CsvColumn::Type::kBoolean;
    return numbers + texts + booleans + decorated == 0 ? CsvColumn::Type::kUnseen
                                                       : CsvColumn::Type::kText;
  }

  std::size_t numbers = 0;
  std::size_t booleans = 0;
  std::size_t texts = 0;
  std::size_t decorated = 0;
  std::string_view decorated_example;
  bool has_code = false;
  bool shows_point = false;
  bool shows_comma = false;
};

std::optional<DecimalMark> shown_mark(bool shows_point, bool shows_comma, char separator) {
  // Among commas, "1,2" is as likely a list.
  if (shows_comma && separator != ',' && !shows_point) return DecimalMark::kComma;
  if (shows_point && (!shows_comma || separator == ',')) return DecimalMark::kPoint;
  return std::nullopt;
}

std::optional<std::string> why_text(const CellCounts& counts, const CsvColumn& column) {
  if (counts.shows_point && counts.shows_comma && counts.numbers > counts.texts) {
    return fmt::format("the column {} is stored as text, since it has decimal points and commas",
                       excerpt(column.name));
  }
  if (counts.has_code || 2 * counts.decorated <= counts.texts) return std::nullopt;
  return fmt::format("the column {} is stored as text, since {} is not a plain number",
                     excerpt(column.name), excerpt(counts.decorated_example));
}

}  // namespace

CsvColumn::Type type_of_first_value(std::string_view cell) {
  CellCounts counts;
  counts.count(cell);
  return counts.type();
}

std::expected<std::optional<std::string>, std::string> read_number(std::string_view cell,
                                                                   CsvColumn& column,
                                                                   char separator) {
  if (column.decimal) return spell_number(cell, *column.decimal);
  auto with_point = spell_number(cell, DecimalMark::kPoint);
  auto with_comma = spell_number(cell, DecimalMark::kComma);
  if (with_point == with_comma) return with_point;
  if (!with_comma || (!with_point && separator != ',')) {
    column.decimal = with_comma ? DecimalMark::kComma : DecimalMark::kPoint;
    return with_comma ? with_comma : with_point;
  }
  if (column.likely_decimal == DecimalMark::kPoint && cell.contains('.')) return with_point;
  if (column.likely_decimal == DecimalMark::kComma && cell.contains(',')) return with_comma;
  return std::unexpected(fmt::format(
      "{} in the column {} may be {} or {}; give --decimal point or --decimal comma, or --text {}",
      excerpt(cell), excerpt(column.name), with_point.value_or("text"), *with_comma,
      shell_word(column.name)));
}

Outcome<> choose_types(std::span<CsvColumn> columns, std::span<const SampleRow> rows,
                       char separator, const CsvLayout& layout, std::vector<std::string>& notices) {
  std::vector<CellCounts> counts(columns.size());
  bool shows_point = false;
  bool shows_comma = false;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    CsvColumn& column = columns[i];
    column.type = CsvColumn::Type::kText;
    if (std::ranges::count(layout.text_columns, column.name) > 0) continue;
    for (const SampleRow& row : rows) counts[i].count(row.cell(i));
    column.type = counts[i].type();
    if (column.type == CsvColumn::Type::kNumber) {
      shows_point |= counts[i].shows_point;
      shows_comma |= counts[i].shows_comma;
    } else if (auto reason = why_text(counts[i], column)) {
      notices.push_back(*std::move(reason));
    }
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    CsvColumn& column = columns[i];
    column.decimal = layout.decimal.or_else(
        [&] { return shown_mark(counts[i].shows_point, counts[i].shows_comma, separator); });
    column.likely_decimal = shown_mark(shows_point || separator == ',', shows_comma, separator);
    // Programs use semicolons where the decimal mark is a comma.
    const bool suits_separator = separator == ';' && column.likely_decimal == DecimalMark::kComma;
    if (!column.decimal && suits_separator) column.decimal = column.likely_decimal;
    if (column.decimal || column.type != CsvColumn::Type::kNumber) continue;
    for (const SampleRow& row : rows) {
      const auto number = read_number(row.cell(i), column, separator);
      if (!number) return fail("line {}: {}", row.line, number.error());
    }
  }
  return {};
}

}  // namespace sluice::cli
