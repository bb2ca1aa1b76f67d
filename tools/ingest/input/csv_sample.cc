#include "ingest/input/csv_sample.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "ingest/input/csv_rows.h"

namespace sluice::cli {
namespace {

constexpr std::chrono::seconds kSampleTime{1};
constexpr std::string_view kSeparators = "\t,;|";
constexpr std::string_view kLineEnds = "\r\n";

bool has_lines(std::string_view text, std::uint64_t count) {
  std::size_t at = 0;
  for (std::uint64_t line = 0; line < count; ++line) {
    at = text.find_first_of(kLineEnds, text.find_first_not_of(kLineEnds, at));
  }
  return at != std::string_view::npos;
}

// As Excel reads it from a first line such as sep=;
std::optional<char> declared_separator(std::string_view text) {
  std::string_view line = text.substr(0, text.find_first_of(kLineEnds));
  if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
  if (line.size() == 5 && line.starts_with("sep=")) return line.back();
  return std::nullopt;
}

void find_usual_width(SampleTable& table) {
  std::map<std::size_t, std::size_t> rows_by_width;
  for (const SampleRow& row : table.rows) ++rows_by_width[row.cells.size()];
  rows_by_width[1] = 0;  // A row of one cell is more likely a title or a note than the table.
  for (const auto& [width, rows] : rows_by_width) {
    if (rows < table.rows_of_usual_width) continue;
    table.usual_width = width;
    table.rows_of_usual_width = rows;
  }
}

void copy_cells(const CsvRowParser& parser, SampleRow& row) {
  for (std::size_t column = 0; column < parser.cell_count(); ++column) {
    if (!row.cells.emplace_back(parser.cell(column)).empty()) ++row.filled;
  }
}

SampleTable cut_rows(const CsvSample& sample, char separator, bool has_quotes) {
  using Status = CsvRowParser::Status;
  SampleTable table{.separator = separator};
  CsvRowParser parser(separator, has_quotes);
  const std::uint64_t first_line = declared_separator(sample.text) ? 2 : 1;
  SampleRow row{.line = 1};
  for (std::string_view rest = sample.text; !rest.empty();) {
    parser.begin_row();
    Status status = parser.parse(rest);
    if (status == Status::kOpen && !sample.is_whole) break;
    if (status == Status::kOpen) status = parser.finish();

    SampleRow next{.line = row.line + 1};
    std::size_t size_bytes = parser.size_bytes();
    if (status == Status::kBadQuote) {
      size_bytes = std::min(rest.find_first_of(kLineEnds), rest.size() - 1) + 1;
      table.first_badly_quoted_line = table.first_badly_quoted_line.value_or(row.line);
    } else {
      next.line += parser.inner_line_breaks();
      next.follows_empty_row = parser.all_cells().empty();
      if (!next.follows_empty_row && row.line >= first_line)
        copy_cells(parser, table.rows.emplace_back(row));
    }
    rest.remove_prefix(size_bytes + (rest.substr(size_bytes - 1, 2) == "\r\n" ? 1 : 0));
    row = std::move(next);
  }
  find_usual_width(table);
  return table;
}

// A footer may tip the count between two that both fit the first row.
bool fit_alike(const SampleTable& one, const SampleTable& other) {
  const auto [fewer, more] = std::minmax(one.rows_of_usual_width, other.rows_of_usual_width);
  const auto fits_first_row = [](const SampleTable& table) {
    return table.rows.front().cells.size() == table.usual_width;
  };
  return fewer == more ||
         (fewer >= 2 && more - fewer <= 2 && fits_first_row(one) && fits_first_row(other));
}

}  // namespace

Outcome<CsvSample> take_csv_sample(InputBuffer& input, const CsvLayout& layout) {
  const std::uint64_t min_lines = layout.columns.empty() || layout.header_line ? 2 : 1;
  const Deadline deadline = std::chrono::steady_clock::now() + kSampleTime;
  while (input.data().size() < kCsvSampleBytes) {
    const bool may_do = has_lines(input.data(), min_lines);
    if (may_do && SLUICE_TRY(input.is_quiet_until(deadline))) break;
    const Outcome<bool> more = input.fill();
    if (!more && may_do) break;  // The rows before the failure come first.
    if (!more) return std::unexpected(more.error());
    if (!*more) return CsvSample{input.data(), true};
  }
  return CsvSample{input.data().substr(0, kCsvSampleBytes), false};
}

Outcome<SampleTable> tabulate(const CsvSample& sample, const CsvLayout& layout) {
  if (const auto known = layout.separator ? layout.separator : declared_separator(sample.text)) {
    return cut_rows(sample, *known, !layout.no_quotes);
  }
  SampleTable best = cut_rows(sample, ',', !layout.no_quotes);
  std::optional<char> rival;
  for (const char separator : kSeparators) {
    if (separator == ',' || !sample.text.contains(separator)) continue;
    SampleTable table = cut_rows(sample, separator, !layout.no_quotes);
    if (table.usual_width < 2) continue;
    const bool ties = fit_alike(table, best);
    // Nobody types a tab into every row, but names and cells do hold the others.
    if (ties ? separator == '\t' : table.rows_of_usual_width > best.rows_of_usual_width) {
      best = std::move(table);
      rival.reset();
    } else if (ties && best.separator != '\t') {
      rival = separator;
    }
  }
  if (!rival) return best;
  return fail("its cells may be set apart by {} or by {}; say which with --separator",
              name_of_separator(best.separator), name_of_separator(*rival));
}

std::string name_of_separator(char separator) {
  if (separator == '\t') return "tabs";
  if (separator == ',') return "commas";
  return separator == ';' ? "semicolons" : excerpt({&separator, 1});
}

}  // namespace sluice::cli
