#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ingest/input/csv_columns.h"
#include "ingest/input/csv_sample.h"

namespace sluice::cli {

inline constexpr std::size_t kMaxCsvColumns = 16'384;

struct CsvShape {
  char separator = ',';
  std::vector<CsvColumn> columns;
  std::vector<std::string> header;  // As the file has it, if it has one.
  std::uint64_t data_line = 1;      // The rows begin here.
  std::vector<std::string> notices;
};

// Whether an input that nobody has called CSV is regular enough to be taken for it.
bool looks_like_a_table(const CsvSample& sample);

// Finds the header and the columns' types. Where that would be a guess, it fails, and names the
// flag that settles it.
[[nodiscard]] Outcome<CsvShape> find_shape(const CsvSample& sample, const CsvLayout& layout);

inline constexpr std::string_view kTotalRowReason =
    "this last row looks like a total; give --total-row skip to leave it out, or --total-row keep";

}  // namespace sluice::cli
