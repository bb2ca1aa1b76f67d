// What each column of a table holds, going by a sample of its rows.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingest/input/csv_sample.h"

namespace sluice::cli {

struct CsvColumn {
  enum class Type {
    kText,
    kNumber,
    kBoolean,
    kUnseen,  // It was empty, so its first value decides.
  };

  std::string name;
  bool is_named = true;  // Else it is left out where it is empty.
  Type type = Type::kUnseen;
  std::optional<DecimalMark> decimal;  // Empty if no number has shown it.
  // Until then: what other columns suggest. That is too little to take a mark for thousands.
  std::optional<DecimalMark> likely_decimal;
};

// Sets each column's type and decimal mark. Fails where a number could mean two things.
[[nodiscard]] Outcome<> choose_types(std::span<CsvColumn> columns, std::span<const SampleRow> rows,
                                     char separator, const CsvLayout& layout,
                                     std::vector<std::string>& notices);

CsvColumn::Type type_of_first_value(std::string_view cell);

// `cell` as a JSON number, or nothing if it is none. The error says why it could mean two. A number
// that shows the column's decimal mark sets it.
std::expected<std::optional<std::string>, std::string> read_number(std::string_view cell,
                                                                   CsvColumn& column,
                                                                   char separator);

}  // namespace sluice::cli
