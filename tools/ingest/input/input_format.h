// What the user can say about the form of an input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sluice::cli {

enum class InputFormat {
  kJsonOrCsv,
  kJson,
  kCsv,
  kLines,
  kRecords,  // As `read --format json` prints them.
};

// What a top-level array is.
enum class ArrayUse {
  kPages,  // Each element is a record.
  kRows,   // The array is a record.
};

// Where the records are in JSON text.
struct JsonLayout {
  std::optional<ArrayUse> arrays;         // Without it, the first array decides.
  std::optional<std::string> records_at;  // The path of an array inside each document.
};

enum class DecimalMark { kPoint, kComma };
enum class TotalRow { kKeep, kSkip };

// What is left out is judged by the first rows.
struct CsvLayout {
  std::optional<char> separator;
  std::optional<std::uint64_t> header_line;
  std::optional<std::uint64_t> data_line;
  std::vector<std::string> columns;  // Without `header_line`, there is then no header.
  std::optional<DecimalMark> decimal;
  std::vector<std::string> text_columns;
  std::optional<TotalRow> total_row;
  bool no_quotes = false;
  bool pad_rows = false;

  friend bool operator==(const CsvLayout&, const CsvLayout&) = default;
};

// What becomes of a line that a pattern does not match.
enum class Unmatched { kReject, kJoin, kKeep };

// What becomes of a last line that has no line end, and so may still be growing.
enum class PartialLine { kKeep, kSkip };

}  // namespace sluice::cli
