#pragma once

#include <csv.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace sluice::cli {

// Parses one row after another with libcsv. A row ends at a CR or an LF outside quotes.
class CsvRowParser {
 public:
  enum class Status {
    kOpen,
    kEnded,
    kBadQuote,  // Text follows a closing quote, or the input ends before one.
  };

  CsvRowParser(char separator, bool has_quotes);
  CsvRowParser(const CsvRowParser&) = delete;
  CsvRowParser& operator=(const CsvRowParser&) = delete;
  ~CsvRowParser();

  void begin_row();
  // `text` begins with the row, and at least as much of it as last time. Goes on from there.
  Status parse(std::string_view text);
  // For an open row at the end of the input.
  Status finish();

  std::size_t size_bytes() const { return size_bytes_; }  // With one byte of its line end.
  std::uint64_t inner_line_breaks() const { return inner_line_breaks_; }

  // Without their quotes, or the spaces outside those.
  std::size_t cell_count() const { return cell_ends_.size() - 1; }
  std::string_view cell(std::size_t column) const {
    return {&cells_[cell_ends_[column]], cell_ends_[column + 1] - cell_ends_[column]};
  }
  std::string_view all_cells() const { return {cells_.data(), cell_ends_.back()}; }

 private:
  static void on_cell(void* bytes, std::size_t size_bytes, void* self);
  static void on_row(int line_end, void* self);
  bool feed(std::string_view bytes);

  csv_parser parser_{};
  const bool has_quotes_;
  Status status_ = Status::kEnded;
  std::size_t size_bytes_ = 0;
  std::uint64_t inner_line_breaks_ = 0;
  std::vector<char> cells_;
  std::vector<std::size_t> cell_ends_;  // After a 0.
};

}  // namespace sluice::cli
