#include "ingest/input/csv_shape.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "ingest/input/csv_cells.h"

namespace sluice::cli {
namespace {

using SampleRows = std::span<const SampleRow>;

// Such as a title, or "Exported" and a date.
constexpr std::size_t kMaxCellsOfANote = 2;
constexpr std::size_t kMaxNoteRows = 50;
constexpr std::size_t kRowsNearTheHeader = 10;
constexpr std::size_t kShownColumns = 8;

bool is_comment(const SampleRow& row) {
  return row.cell(0).starts_with('#') && row.cells.size() <= kMaxCellsOfANote;
}

// The first row that names as many columns as any row fills. Data frames leave the first unnamed.
std::size_t first_full_row(const SampleTable& table) {
  std::size_t most_filled = 0;
  for (const SampleRow& row : table.rows) {
    if (row.cells.size() <= table.usual_width) most_filled = std::max(most_filled, row.filled);
  }
  const auto is_full = [&](const SampleRow& row) {
    const bool lacks_first = row.cell(0).empty() && row.cells.size() == table.usual_width;
    return row.filled + (lacks_first ? 1 : 0) >= most_filled;
  };
  return std::ranges::find_if(table.rows, is_full) - table.rows.begin();
}

// The first of its words that has only numbers or dates under it in the next few rows.
std::optional<std::string_view> word_above_values(const SampleRow& row, SampleRows below) {
  below = below.first(std::min<std::size_t>(below.size(), 3));
  for (std::size_t column = 0; column < row.cells.size() && !below.empty(); ++column) {
    const std::string& cell = row.cells[column];
    if (cell.empty() || stands_for_no_value(cell) || looks_like_a_value(cell)) continue;
    const auto is_value = [&](const SampleRow& other) {
      return looks_like_a_value(other.cell(column));
    };
    const auto is_no_word = [&](const SampleRow& other) {
      return is_value(other) || other.cell(column).empty() || other.cells == row.cells;
    };
    if (std::ranges::all_of(below, is_no_word) && std::ranges::any_of(below, is_value)) return cell;
  }
  return std::nullopt;
}

std::unexpected<Failure> two_headers(std::uint64_t line, std::uint64_t other_line) {
  return fail("the names of the columns may be on line {} or line {}; say which with --header-line",
              line, other_line);
}

Outcome<> check_has_no_value(const SampleRow& header, SampleRows below, bool is_evident) {
  for (std::size_t column = 0; column < header.cells.size(); ++column) {
    const std::string& name = header.cells[column];
    const auto has_it_too = [&](const SampleRow& row) {
      return !name.empty() && row.cell(column) == name && row.cells != header.cells;
    };
    const bool is_value = looks_like_a_value(name);
    if (!is_value && (is_evident || std::ranges::none_of(below, has_it_too))) continue;
    return fail(
        "line {0} should name the columns, but {1} {2}; give --header-line N for the line that "
        "names them ({0} if it is this one), --columns A,B,... if none does, or --format lines if "
        "this is not a table",
        header.line, excerpt(name), is_value ? "looks like a value" : "is also a value below it");
  }
  return {};
}

// Rows are left out only if they cannot well be the table's own. A header is evident if it has a
// word above numbers or dates.
Outcome<> check_are_notes(SampleRows above, const SampleRow& header, bool is_evident) {
  std::size_t pairs = 0;
  for (const SampleRow& row : above) {
    const bool stands_out = header.filled > 2 || row.cells.size() > 1;
    const bool is_title = row.filled == 1 && (is_evident || header.follows_empty_row ||
                                              (stands_out && !row.cell(0).empty()));
    const bool is_pair =
        row.filled == kMaxCellsOfANote && is_evident && ++pairs <= kRowsNearTheHeader;
    if (above.size() > kMaxNoteRows || !(is_title || is_pair || row.cell(0).starts_with('#'))) {
      return two_headers(row.line, header.line);
    }
  }
  return {};
}

// Before the first full row, if that is data in a column that has no name.
std::size_t likely_header(const SampleTable& table) {
  const SampleRows rows = table.rows;
  const auto is_evident = [&](std::size_t place) {
    return std::ranges::none_of(rows[place].cells, looks_like_a_value) &&
           word_above_values(rows[place], rows.subspan(place + 1));
  };
  const std::size_t full = first_full_row(table);
  if (is_evident(full)) return full;
  for (std::size_t place = 0; place < std::min(full, kMaxNoteRows); ++place) {
    const SampleRow& row = rows[place];
    if (row.cells.size() == table.usual_width && row.filled >= 2 && is_evident(place)) return place;
  }
  return full;
}

// Its place among the rows.
Outcome<std::size_t> find_header(const SampleTable& table, const CsvLayout& layout) {
  const SampleRows rows = table.rows;
  if (layout.header_line) {
    const auto header = std::ranges::find(rows, *layout.header_line, &SampleRow::line);
    if (header != rows.end()) return header - rows.begin();
    return fail("--header-line {}: no row with names begins on that line, within the first {} KiB",
                *layout.header_line, kCsvSampleBytes >> 10);
  }
  const std::size_t place = likely_header(table);
  const SampleRow& header = rows[place];
  const SampleRows below = rows.subspan(place + 1);
  if (table.first_badly_quoted_line.value_or(header.line) < header.line) {
    return fail(
        "line {} has a broken quote, and may be the header; mend it, or give --no-quotes or "
        "--header-line",
        *table.first_badly_quoted_line);
  }
  const bool is_evident = word_above_values(header, below).has_value();
  SLUICE_TRY(check_has_no_value(header, below, is_evident));
  SLUICE_TRY(check_are_notes(rows.first(place), header, is_evident));
  // A title or a comment can hold a comma.
  if (!is_evident && below.size() >= 2 &&
      (header.cell(0).starts_with("# ") ||
       (below[0].follows_empty_row && !below[1].follows_empty_row))) {
    return two_headers(header.line, below[0].line);
  }
  return place;
}

Outcome<> name_columns(std::span<const std::string> names, CsvShape& shape) {
  if (names.size() > kMaxCsvColumns) {
    return fail("it has {} columns, above the limit of {}", names.size(), kMaxCsvColumns);
  }
  std::set<std::string> taken;
  for (const std::string& name : names) {
    const std::size_t begin = std::min(name.find_first_not_of(' '), name.size());
    CsvColumn column{.name = name.substr(begin, name.find_last_not_of(' ') + 1 - begin)};
    column.is_named = !column.name.empty();
    if (!column.is_named) column.name = fmt::format("column_{}", shape.columns.size() + 1);
    if (!taken.insert(column.name).second) {
      return fail(
          "two columns are named {}; name them all with --columns A,B,... and give --header-line",
          excerpt(column.name));
    }
    shape.columns.push_back(std::move(column));
  }
  return {};
}

// A row of units, or a second header, has words in columns of numbers and nothing else there.
Outcome<> check_rows_near_header(SampleRows rows) {
  const auto is_value = [](const std::string& cell) {
    return looks_like_a_value(cell) || is_decorated_number(cell);
  };
  for (std::size_t i = 0; i < std::min(rows.size(), kRowsNearTheHeader); ++i) {
    if (i > 0 && !rows[i].follows_empty_row) continue;
    const auto word = word_above_values(rows[i], rows.subspan(i + 1));
    if (!word || std::ranges::any_of(rows[i].cells, is_value)) continue;
    return fail(
        "line {0} has {1} above numbers or dates, so it may hold units or names; give --data-line "
        "{2} to leave it out, --header-line {0} if it names the columns, or --data-line {3} if it "
        "is data",
        rows[i].line, excerpt(*word), rows[i + 1].line, rows.front().line);
  }
  return {};
}

std::string describe_columns(const CsvShape& shape) {
  std::vector<std::string> names;
  for (const CsvColumn& column : shape.columns) {
    if (column.is_named) names.push_back(excerpt(column.name));
  }
  const std::size_t count = names.size();
  names.resize(std::min(count, kShownColumns));
  return join(names, ", ") +
         (count > kShownColumns ? fmt::format(" and {} more", count - kShownColumns) : "");
}

// Returns the rows below it.
Outcome<SampleRows> take_header(const SampleTable& table, const CsvLayout& layout,
                                CsvShape& shape) {
  const std::size_t place = SLUICE_TRY(find_header(table, layout));
  const SampleRow& header = table.rows[place];
  shape.header = header.cells;
  shape.data_line = header.line + 1;
  SLUICE_TRY(name_columns(layout.columns.empty() ? header.cells : layout.columns, shape));
  const SampleRows below = SampleRows(table.rows).subspan(place + 1);
  if (!layout.data_line) SLUICE_TRY(check_rows_near_header(below));
  if (!layout.header_line) {
    shape.notices.push_back(
        fmt::format("reading a table with {}, whose line {} names the columns {}{}",
                    name_of_separator(table.separator), header.line, describe_columns(shape),
                    place > 0 ? ", and leaving out what is above that" : ""));
  }
  return below;
}

bool is_total(const SampleRow& row) {
  return is_total_label(*std::ranges::find_if_not(row.cells, &std::string::empty));
}

}  // namespace

bool looks_like_a_table(const CsvSample& sample) {
  const std::string_view text = sample.text;
  const std::string_view first_line = text.substr(0, text.find_first_of("\r\n"));
  // As in JSON whose first line is cut short, or is something else.
  static const RE2 json(R"(\A[^\n]*":|\n\{"[^"]|\A[^\n]*\n\[.*\]\r?(?:\n|\z))", RE2::Latin1);
  if (first_line.contains('\0') || RE2::PartialMatch({text.data(), text.size()}, json))
    return false;
  const Outcome<SampleTable> table = tabulate(sample, {});
  if (!table) return true;
  if (table->usual_width < 2) return false;
  SampleRows rows = SampleRows(table->rows).subspan(likely_header(*table));
  if (rows.size() == 1) {
    return table->rows.size() == 1 && !text.contains(", ") && !is_comment(rows.front());
  }
  const auto is_regular = [&](const SampleRow& row) {
    return row.cells.size() == table->usual_width || row.cells.size() == rows.front().cells.size();
  };
  const std::size_t regular = std::ranges::count_if(rows, is_regular);
  return regular >= 2 && 3 * regular >= 2 * rows.size();
}

Outcome<CsvShape> find_shape(const CsvSample& sample, const CsvLayout& layout) {
  const SampleTable table = SLUICE_TRY(tabulate(sample, layout));
  CsvShape shape{.separator = table.separator};
  SampleRows rows = table.rows;
  if (rows.empty() && sample.text.find_first_not_of(" \t\r\n,;|") != std::string_view::npos) {
    return fail(
        "it has no whole row in its first {} KiB; if its quotes are a part of the text, "
        "give --no-quotes",
        kCsvSampleBytes >> 10);
  }
  if (rows.empty()) return shape;
  if (layout.columns.empty() || layout.header_line) {
    rows = SLUICE_TRY(take_header(table, layout, shape));
  } else {
    shape.data_line = sample.text.starts_with("sep=") ? 2 : 1;
    SLUICE_TRY(name_columns(layout.columns, shape));
  }
  shape.data_line = std::max(shape.data_line, layout.data_line.value_or(0));
  while (!rows.empty() && rows.front().line < shape.data_line) rows = rows.subspan(1);
  if (sample.is_whole && !rows.empty() && is_total(rows.back())) {
    if (!layout.total_row) return fail("line {}: {}", rows.back().line, kTotalRowReason);
    rows = rows.first(rows.size() - 1);
  }

  for (const std::string& name : layout.text_columns) {
    if (std::ranges::count(shape.columns, name, &CsvColumn::name) > 0) continue;
    return fail("--text {}: it has no such column, but {}", name, describe_columns(shape));
  }
  std::vector<SampleRow> data;
  std::ranges::copy_if(rows, std::back_inserter(data),
                       [&](const SampleRow& row) { return row.cells != shape.header; });
  SLUICE_TRY(choose_types(shape.columns, data, shape.separator, layout, shape.notices));
  return shape;
}

}  // namespace sluice::cli
