// The first rows of a table, by which its shape is judged.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/outcome.h"
#include "ingest/input/input_buffer.h"
#include "ingest/input/input_format.h"

namespace sluice::cli {

inline constexpr std::size_t kCsvSampleBytes = std::size_t{256} << 10;

struct CsvSample {
  std::string_view text;  // A view of the input.
  bool is_whole = false;  // Else its last line may be cut short.
};

// Consumes nothing. From an input that pauses, it makes do with a second's worth, or a header
// and a row.
[[nodiscard]] Outcome<CsvSample> take_csv_sample(InputBuffer& input, const CsvLayout& layout);

struct SampleRow {
  std::vector<std::string> cells;
  std::size_t filled = 0;  // Cells that are not empty.
  std::uint64_t line = 0;
  bool follows_empty_row = false;

  std::string_view cell(std::size_t column) const {
    return column < cells.size() ? std::string_view(cells[column]) : std::string_view();
  }
};

struct SampleTable {
  char separator = ',';
  // Without those that are empty or badly quoted, and without a first line that names the
  // separator.
  std::vector<SampleRow> rows;
  std::optional<std::uint64_t> first_badly_quoted_line;
  std::size_t usual_width = 0;
  std::size_t rows_of_usual_width = 0;
};

// Cuts it with the separator that gives the most rows one width. Fails if two are as good.
[[nodiscard]] Outcome<SampleTable> tabulate(const CsvSample& sample, const CsvLayout& layout);

// Such as "commas".
std::string name_of_separator(char separator);

}  // namespace sluice::cli
