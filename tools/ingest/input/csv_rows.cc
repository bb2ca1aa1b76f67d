#include "ingest/input/csv_rows.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "io/support/short_bytes.h"

namespace sluice::cli {
namespace {

constexpr unsigned char kLenientOptions = CSV_REPALL_NL;
constexpr unsigned char kStrictOptions = kLenientOptions | CSV_STRICT | CSV_STRICT_FINI;
// So that text whose lines end in CR is not searched to its end for an LF, line after line.
constexpr std::size_t kSearchedBytes = 4096;
constexpr std::size_t kCellGrowthBytes = std::size_t{64} << 10;

// Up to and including the first CR or LF.
std::string_view up_to_line_end(std::string_view text) {
  text = text.substr(0, kSearchedBytes);
  for (const char line_end : {'\n', '\r'}) {
    text = text.substr(0, std::min(text.find(line_end), text.size()) + 1);
  }
  return text;
}

}  // namespace

CsvRowParser::CsvRowParser(char separator, bool has_quotes) : has_quotes_(has_quotes), cells_(1) {
  csv_init(&parser_, kStrictOptions);
  csv_set_delim(&parser_, separator);
  // libcsv needs one, so it gets a byte that it is never fed.
  if (!has_quotes) csv_set_quote(&parser_, '\n');
  // Nothing could then protect the spaces around a cell.
  if (!has_quotes) csv_set_space_func(&parser_, [](unsigned char /*byte*/) { return 0; });
  csv_set_blk_size(&parser_, kCellGrowthBytes);
}

CsvRowParser::~CsvRowParser() { csv_free(&parser_); }

void CsvRowParser::on_cell(void* bytes, std::size_t size_bytes, void* self) {
  auto& row = *static_cast<CsvRowParser*>(self);
  const std::size_t begin = row.cell_ends_.back();
  io::store_short_bytes(&row.cells_[begin], {static_cast<const char*>(bytes), size_bytes});
  row.cell_ends_.push_back(begin + size_bytes);
}

void CsvRowParser::on_row(int /*line_end*/, void* self) {
  static_cast<CsvRowParser*>(self)->status_ = Status::kEnded;
}

void CsvRowParser::begin_row() {
  if (status_ != Status::kEnded) {
    csv_set_opts(&parser_, kLenientOptions);
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    csv_set_opts(&parser_, kStrictOptions);
  }
  status_ = Status::kOpen;
  size_bytes_ = 0;
  inner_line_breaks_ = 0;
  cell_ends_.assign(1, 0);
}

CsvRowParser::Status CsvRowParser::parse(std::string_view text) {
  while (status_ == Status::kOpen && size_bytes_ < text.size()) {
    std::string_view part = up_to_line_end(text.substr(size_bytes_));
    const bool follows_cr = size_bytes_ > 0 && text[size_bytes_ - 1] == '\r';
    size_bytes_ += part.size();
    if (cells_.size() <= size_bytes_) cells_.resize(2 * size_bytes_);
    const bool ends_line = part.back() == '\r' || part.back() == '\n';
    if (ends_line && !has_quotes_) {
      feed(part.substr(0, part.size() - 1));
      part = "\r";
    }
    if (!feed(part)) status_ = Status::kBadQuote;
    if (status_ == Status::kOpen && ends_line && !(follows_cr && part == "\n"))
      ++inner_line_breaks_;
  }
  return status_;
}

// A quote inside a cell that has none around it, as in 5" disk, can only be a part of the text.
bool CsvRowParser::feed(std::string_view bytes) {
  for (;;) {
    bytes.remove_prefix(csv_parse(&parser_, bytes.data(), bytes.size(), on_cell, on_row, this));
    if (bytes.empty()) return true;
    if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    if (parser_.quoted != 0) return false;
    csv_set_opts(&parser_, kLenientOptions);
    bytes.remove_prefix(csv_parse(&parser_, bytes.data(), 1, on_cell, on_row, this));
    csv_set_opts(&parser_, kStrictOptions);
  }
}

CsvRowParser::Status CsvRowParser::finish() {
  status_ = csv_fini(&parser_, on_cell, on_row, this) == 0 ? Status::kEnded : Status::kBadQuote;
  return status_;
}

}  // namespace sluice::cli
