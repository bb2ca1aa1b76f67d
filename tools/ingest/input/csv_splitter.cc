#include "ingest/input/csv_splitter.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <deque>

#include "common/text.h"
#include "ingest/input/csv_cells.h"
#include "ingest/input/csv_rows.h"
#include "ingest/input/csv_shape.h"
#include "ingest/input/decoding.h"
#include "io/support/short_bytes.h"

namespace sluice::cli {
namespace {

// A row is held whole up to this much above the record limit, to find where it ends.
constexpr std::size_t kRowAllowanceBytes = std::size_t{8} << 20;

// Has no early exit, so that it is vectorized.
bool needs_no_escapes(std::string_view text) {
  unsigned char found = 0;
  for (const char byte : text) {
    // NOLINTBEGIN(readability-implicit-bool-conversion)
    found |= static_cast<unsigned char>((static_cast<unsigned char>(byte - ' ') > '~' - ' ') |
                                        (byte == '"') | (byte == '\\'));
    // NOLINTEND(readability-implicit-bool-conversion)
  }
  return found == 0;
}

class CsvSplitter final : public Splitter {
 public:
  CsvSplitter(InputBuffer input, std::size_t max_record_bytes, const CsvLayout& layout,
              CsvShape shape, std::vector<std::size_t> wanted_columns)
      : input_(std::move(input)),
        max_record_bytes_(max_record_bytes),
        total_row_(layout.total_row),
        pads_rows_(layout.pad_rows),
        shape_(std::move(shape)),
        parser_(shape_.separator, !layout.no_quotes),
        notices_(shape_.notices.begin(), shape_.notices.end()),
        wanted_columns_(std::move(wanted_columns)),
        cells_(shape_.columns.size() + 1),
        values_(wanted_columns_.size()) {
    for (std::size_t i = 0; i < shape_.columns.size(); ++i) {
      cells_[i].member = ',' + json_string(shape_.columns[i].name) + ':';
      frame_bytes_ += cells_[i].member.size() + sizeof "false";
    }
  }

  Outcome<Piece> next() override {
    for (;;) {
      if (!notices_.empty()) {
        reason_ = std::move(notices_.front());
        notices_.pop_front();
        return Piece{.kind = Piece::Kind::kNotice, .reason = reason_};
      }
      Piece piece = SLUICE_TRY(take_row());
      if (piece.kind == Piece::Kind::kEnd) return piece;
      if (piece.line < shape_.data_line) continue;
      if (piece.kind == Piece::Kind::kBad) return piece;
      if (parser_.all_cells().empty() || is_header_again()) continue;
      if (total_row_ != TotalRow::kKeep && has_total_label() && SLUICE_TRY(is_last_total(piece))) {
        if (total_row_) continue;
        reason_ = kTotalRowReason;
      } else if (has_its_cells() && spell_object()) {
        piece.row = std::exchange(piece.text, object_);
        piece.values = values_;
        return piece;
      }
      piece.kind = Piece::Kind::kBad;
      piece.reason = reason_;
      return piece;
    }
  }

 private:
  // A column's place in the row in hand. The one past the last column stays missing.
  struct Cell {
    std::string member;  // Such as ,"name":
    JsonValue::Type type = JsonValue::Type::kMissing;
    std::string_view text;
    std::string number;  // Where `text` is not as it was written.
    bool has_been_mixed = false;
  };

  // A record is the row as it is written, and the parser has its cells.
  Outcome<Piece> take_row() {
    using Status = CsvRowParser::Status;
    if (follows_cr_) SLUICE_TRY(skip_rest_of_line_end());
    // As when files are joined by cat.
    if (input_.data().starts_with(kUtf8ByteOrderMark.front()) &&
        input_.data().starts_with(kUtf8ByteOrderMark))
      input_.consume(kUtf8ByteOrderMark.size());
    parser_.begin_row();
    Piece piece{.kind = Piece::Kind::kRecord, .line = line_};
    Status status = parser_.parse(input_.data());
    while (status == Status::kOpen) {
      if (parser_.size_bytes() > max_record_bytes_ + kRowAllowanceBytes) {
        return fail("line {}: a closing quote is missing, or {}", line_,
                    too_large_reason(max_record_bytes_));
      }
      piece.may_be_partial = !SLUICE_TRY(input_.fill());
      if (input_.data().empty()) return Piece{};
      status = piece.may_be_partial ? parser_.finish() : parser_.parse(input_.data());
    }
    std::size_t size_bytes = parser_.size_bytes();
    if (status == Status::kBadQuote) {
      // Only its first line: most often a quote was never closed, and the next line is a row.
      size_bytes = SLUICE_TRY(size_of_first_line());
      piece.kind = Piece::Kind::kBad;
      piece.reason =
          "a quote in it is not closed, or text follows a closing quote; if quotes are a part of "
          "the text, give --no-quotes";
    } else if (parser_.inner_line_breaks() > 0) {
      warn_of_swallowed_rows();
      line_ += parser_.inner_line_breaks();
    }
    ++line_;
    piece.text = input_.data().substr(0, size_bytes);
    input_.consume(size_bytes);
    follows_cr_ = piece.text.ends_with('\r');
    if (follows_cr_ || piece.text.ends_with('\n')) piece.text.remove_suffix(1);
    return piece;
  }

  // Databases write tabs with no quoting, so there two stray quotes can join rows.
  void warn_of_swallowed_rows() {
    if (shape_.separator != '\t' || !parser_.all_cells().contains('\t') ||
        std::exchange(has_warned_of_quotes_, true)) {
      return;
    }
    notices_.push_back(fmt::format(
        "line {}: a cell in quotes holds line breaks and tabs; if those are rows, give --no-quotes",
        line_));
  }

  Outcome<std::size_t> size_of_first_line() {
    if (!input_.data().contains('\r')) {
      SLUICE_TRY(input_.peek_line(max_record_bytes_ + kRowAllowanceBytes));
    }
    return std::min(input_.data().find_first_of("\r\n"), input_.data().size() - 1) + 1;
  }

  bool is_header_again() const {
    if (parser_.cell_count() != shape_.header.size()) return false;
    for (std::size_t i = 0; i < shape_.header.size(); ++i) {
      if (!io::same_short_bytes(parser_.cell(i), shape_.header[i])) return false;
    }
    return true;
  }

  bool has_total_label() const {
    std::size_t column = 0;
    while (parser_.cell(column).empty()) ++column;
    return is_total_label(parser_.cell(column));
  }

  Outcome<bool> is_last_total(Piece& piece) {
    if (SLUICE_TRY(is_last(piece))) return true;
    if (!std::exchange(has_warned_of_totals_, true)) {
      notices_.push_back(
          fmt::format("line {}: {} may be a total, but rows follow it, so it is stored", piece.line,
                      excerpt(piece.text)));
    }
    return false;
  }

  // Whether the end or an empty row follows. It looks ahead, so `piece` gets a copy of its text.
  Outcome<bool> is_last(Piece& piece) {
    piece.text = kept_row_.assign(piece.text);
    SLUICE_TRY(skip_rest_of_line_end());
    const std::string blanks = std::string(" \t") + shape_.separator;
    std::size_t next = 0;
    while ((next = input_.data().find_first_not_of(blanks)) == std::string_view::npos) {
      if (input_.data().size() > kRowAllowanceBytes || !SLUICE_TRY(input_.fill())) return true;
    }
    return input_.data()[next] == '\r' || input_.data()[next] == '\n';
  }

  Outcome<> skip_rest_of_line_end() {
    if (follows_cr_ && SLUICE_TRY(input_.starts_with("\n"))) input_.consume(1);
    follows_cr_ = false;
    return {};
  }

  bool has_its_cells() {
    const std::size_t columns = shape_.columns.size();
    std::size_t count = parser_.cell_count();
    if (count == columns) return true;
    while (count > columns && parser_.cell(count - 1).empty()) --count;
    const auto lacks_named = [&] {
      return std::any_of(shape_.columns.begin() + static_cast<std::ptrdiff_t>(count),
                         shape_.columns.end(), std::mem_fn(&CsvColumn::is_named));
    };
    if (count <= columns && (pads_rows_ || !lacks_named())) return true;
    reason_ = fmt::format("it has {} where the table has {}; {}", counted(count, "cell"),
                          counted(columns, "column"),
                          count < columns ? "if its last cells are just empty, give --pad-rows"
                                          : "a cell that holds the separator needs quotes");
    return false;
  }

  // False, with the reason, if the cell could mean two things.
  bool read_cell(std::string_view text, CsvColumn& column, Cell& cell) {
    cell.text = text;
    cell.type = text.empty() ? JsonValue::Type::kMissing : JsonValue::Type::kString;
    if (text.empty() || column.type == CsvColumn::Type::kText) return true;
    if (column.type == CsvColumn::Type::kUnseen) column.type = type_of_first_value(text);
    if (column.type == CsvColumn::Type::kNumber) {
      cell.type = JsonValue::Type::kNumber;
      if (is_plain_number(text) && (column.decimal == DecimalMark::kPoint || !text.contains('.'))) {
        return true;
      }
      auto number = read_number(text, column, shape_.separator);
      if (!number) {
        reason_ = number.error();
        return false;
      }
      if (*number) {
        cell.text = cell.number = **number;
        return true;
      }
      cell.type = JsonValue::Type::kString;
    } else if (column.type != CsvColumn::Type::kBoolean) {
      return true;
    } else if (const auto word = spell_boolean(text)) {
      cell.type = JsonValue::Type::kBoolean;
      cell.text = *word;
      return true;
    }
    if (!std::exchange(cell.has_been_mixed, true)) warn_of_mixed_column(text, column);
    return true;
  }

  void warn_of_mixed_column(std::string_view text, const CsvColumn& column) {
    notices_.push_back(fmt::format(
        "line {}: {} is not a {}, as the rest of the column {} is, so it and any like it are "
        "stored as text; --text {} stores the whole column so",
        line_ - 1, excerpt(text), column.type == CsvColumn::Type::kNumber ? "number" : "boolean",
        excerpt(column.name), shell_word(column.name)));
  }

  // Sets object_ and values_, or else the reason.
  bool spell_object() {
    const std::string_view all = parser_.all_cells();
    const bool is_plain = needs_no_escapes(all);
    // An escape takes up to six bytes for one, and a number gains at most a 0.
    const std::size_t room_bytes = frame_bytes_ + all.size() * (is_plain ? 1 : 6) + 2;
    if (storage_.size() < room_bytes) storage_.resize(room_bytes);
    char* to = storage_.data();
    for (std::size_t i = 0; i < shape_.columns.size(); ++i) {
      const std::string_view text = i < parser_.cell_count() ? parser_.cell(i) : std::string_view();
      Cell& cell = cells_[i];
      if (!read_cell(text, shape_.columns[i], cell)) return false;
      if (text.empty() && !shape_.columns[i].is_named) continue;
      to = io::store_short_bytes(to, cell.member);
      if (cell.type != JsonValue::Type::kString) {
        to = io::store_short_bytes(to, text.empty() ? "null" : cell.text);
      } else if (is_plain || needs_no_escapes(text)) {
        *to++ = '"';
        to = io::store_short_bytes(to, text);
        *to++ = '"';
      } else if (is_utf8(text)) {
        escaped_.clear();
        append_json_string(escaped_, text);
        to = io::store_short_bytes(to, escaped_);
      } else {
        reason_ = kNotUtf8Reason;
        return false;
      }
    }
    storage_.front() = '{';
    *to++ = '}';
    object_ = {storage_.data(), to};
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const Cell& cell = cells_[wanted_columns_[i]];
      values_[i] = cell.type == JsonValue::Type::kNumber ? JsonValue::of_number(cell.text)
                                                         : JsonValue{cell.type, cell.text};
    }
    if (object_.size() > max_record_bytes_) reason_ = too_large_reason(max_record_bytes_);
    return object_.size() <= max_record_bytes_;
  }

  InputBuffer input_;
  const std::size_t max_record_bytes_;
  const std::optional<TotalRow> total_row_;
  const bool pads_rows_;
  CsvShape shape_;
  CsvRowParser parser_;
  std::deque<std::string> notices_;
  const std::vector<std::size_t> wanted_columns_;
  std::vector<Cell> cells_;
  std::vector<JsonValue> values_;
  std::size_t frame_bytes_ = 0;  // The most that an object takes beside the text of its cells.
  std::uint64_t line_ = 1;
  bool follows_cr_ = false;
  bool has_warned_of_quotes_ = false;
  bool has_warned_of_totals_ = false;
  std::vector<char> storage_;
  std::string_view object_;
  std::string escaped_;
  std::string kept_row_;
  std::string reason_;
};

// The number of columns if there is no such column.
Outcome<std::size_t> find_column(const CsvShape& shape, std::string_view path) {
  const auto column = std::ranges::find(shape.columns, path, &CsvColumn::name);
  for (const CsvColumn& other : shape.columns) {
    if (column != shape.columns.end()) break;
    if (!absl::EqualsIgnoreCase(other.name, {path.data(), path.size()})) continue;
    return fail(
        "it has no column {}, but has {}; name the field so, or the columns with --columns "
        "and --header-line",
        excerpt(path), excerpt(other.name));
  }
  return column - shape.columns.begin();
}

}  // namespace

Outcome<std::unique_ptr<Splitter>> split_csv(InputBuffer input, const CsvSample& sample,
                                             std::size_t max_record_bytes, const CsvLayout& layout,
                                             const JsonPaths& paths) {
  CsvShape shape = SLUICE_TRY(find_shape(sample, layout));
  if (!std::ranges::all_of(shape.columns, is_utf8, &CsvColumn::name)) {
    return fail("{}", kNotUtf8Reason);
  }
  std::vector<std::size_t> wanted_columns(paths.size());
  for (std::size_t i = 0; i < paths.size(); ++i) {
    wanted_columns[i] = SLUICE_TRY(find_column(shape, paths[i]));
  }
  return std::make_unique<CsvSplitter>(std::move(input), max_record_bytes, layout, std::move(shape),
                                       std::move(wanted_columns));
}

}  // namespace sluice::cli
