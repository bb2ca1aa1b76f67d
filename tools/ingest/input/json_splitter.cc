// A line that parses is a record: that is the whole cost of JSON Lines. Only a line that does not
// is scanned, to learn whether it opens a longer document, holds several, or is bad.
#include <algorithm>
#include <optional>
#include <utility>

#include "common/text.h"
#include "ingest/input/array_guess.h"
#include "ingest/input/decoding.h"
#include "ingest/input/splitter.h"
#include "ingest/input/text_cursor.h"
#include "ingest/input/value_scanner.h"
#include "ingest/input/wrapper_walker.h"

namespace sluice::cli {
namespace {

using Status = ValueScanner::Status;
constexpr std::string_view kBlanks = " \t\r";
// So many NULs in a row are a hole in the file. UTF-16 and UTF-32 text has fewer.
constexpr std::string_view kHole("\0\0\0\0", 4);
constexpr std::string_view kArraysAdvice =
    "give --arrays pages if each element is a record, or --arrays rows if each array is";

bool is_separator(std::optional<char> byte) { return byte == '\0' || byte == kRecordSeparator; }

// The record limit applies after minifying, so a record that spans lines may be this much larger.
std::size_t indentation_allowance_bytes(std::size_t max_record_bytes) {
  return std::clamp(3 * max_record_bytes, std::size_t{4} << 10, std::size_t{8} << 20);
}

std::string foreign_reason(std::string_view line) {
  if (line.contains('\0')) {
    return "this is not JSON but binary data, or UTF-16 without a byte-order mark (for that, "
           "give --encoding utf-16le)";
  }
  if (line.starts_with("//") || line.starts_with("/*") || line.starts_with('#') ||
      line.starts_with("```")) {
    return fmt::format(
        "{} is not JSON, which has no comments or Markdown fences: remove such lines, or store "
        "each line as text with --format lines",
        excerpt(line));
  }
  return fmt::format(
      "{} is not JSON; for a table give --format csv, or store each line as text with --format "
      "lines or --pattern",
      excerpt(line));
}

class JsonSplitter final : public Splitter {
 public:
  JsonSplitter(InputBuffer input, std::size_t max_record_bytes, JsonParser& parser,
               const JsonLayout& layout)
      : text_{std::move(input), max_record_bytes},
        max_record_bytes_(max_record_bytes),
        parser_(parser),
        arrays_(layout.arrays) {
    if (!layout.records_at) return;
    wrapper_.emplace(*layout.records_at, text_, parser_);
    state_ = State::kInWrapper;
  }

  Outcome<Piece> next() override {
    // The usual case, kept clear of the steps' nested results, which cost a third of a parse.
    if (plain_lines() != nullptr) {
      const InputBuffer::Line line = InputBuffer::first_line(input_.data(), max_record_bytes_);
      if (line.ended && !line.too_long && parser_.parse_padded(line.text)) return take_line(line);
    }
    for (;;) {
      const std::optional<Piece> piece = SLUICE_TRY(step());
      if (!piece) continue;
      if (piece->kind != Piece::Kind::kNotice) at_first_record_ = false;
      if (piece->kind == Piece::Kind::kRecord) assume_rows();
      return *piece;
    }
  }

  InputBuffer* plain_lines() override {
    const bool are_plain =
        state_ == State::kAtLine && !at_first_record_ && arrays_ == ArrayUse::kRows;
    return are_plain ? &input_ : nullptr;
  }

  void note_lines_taken(std::uint64_t count) override { text_.line += count; }

 private:
  enum class State {
    kAtLine,
    kWithinLine,
    kInBadLine,
    kAfterBadLine,
    kArrayOpened,
    kInBadElement,
    kAfterElement,
    kInWrapper,
  };
  // Nothing, if it only moved on.
  using Step = Outcome<std::optional<Piece>>;

  Piece take_line(const InputBuffer::Line& line) {
    input_.consume(line.size_bytes);
    return {Piece::Kind::kRecord, line.text, text_.line++};
  }

  Step step() {
    switch (state_) {
      case State::kAtLine:
        return at_line();
      case State::kWithinLine:
        return within_line();
      case State::kInBadLine:
        return in_bad_line();
      case State::kAfterBadLine:
        return after_bad_line();
      case State::kArrayOpened:
      case State::kAfterElement:
        return next_element();
      case State::kInBadElement:
        return in_bad_element();
      case State::kInWrapper:
        break;
    }
    return in_wrapper();
  }

  Step go_to(State state) {
    state_ = state;
    return std::nullopt;
  }

  Step at_line() {
    const std::size_t start = SLUICE_TRY(text_.find_first_not_of(kBlanks, 0));
    if (start == 0 && is_separator(text_.byte_at(0))) return skip_separators();
    if (text_.byte_at(start) == '[') {
      if (!arrays_) SLUICE_TRY(choose_array_use());
      if (arrays_ == ArrayUse::kPages) return open_array(start);
    }
    const InputBuffer::Line line = SLUICE_TRY(input_.peek_line(max_record_bytes_));
    if (line.size_bytes == 0) return Piece{};
    if (!line.too_long && parser_.parse_padded(line.text)) {
      Piece record = take_line(line);
      // Of all values, only a number does not show its own end.
      record.may_be_partial = !line.ended && line.text.back() >= '0' && line.text.back() <= '9';
      return record;
    }
    if (line.text.starts_with(kUtf8ByteOrderMark)) {  // As when files are joined by cat.
      input_.consume(kUtf8ByteOrderMark.size());
      return std::nullopt;
    }
    if (!line.too_long && line.text.starts_with(kRejectionNotePrefix)) {
      input_.consume(line.size_bytes);
      ++text_.line;
      assume_rows();
      return std::nullopt;
    }
    indent_bytes_ = std::min(line.text.find_first_not_of(kBlanks), line.text.size());
    return go_to(State::kWithinLine);
  }

  void assume_rows() { arrays_ = arrays_.value_or(ArrayUse::kRows); }

  Outcome<> choose_array_use() {
    const ArrayGuess guess = SLUICE_TRY(guess_array_use(text_, parser_));
    if (guess == ArrayGuess::kAmbiguous) {
      return fail("line {}: these arrays of plain values are ambiguous: {}", text_.line,
                  kArraysAdvice);
    }
    arrays_ = guess == ArrayGuess::kRows ? ArrayUse::kRows : ArrayUse::kPages;
    array_must_be_alone_ = guess == ArrayGuess::kPagesIfAlone;
    return {};
  }

  Step open_array(std::size_t bracket_at) {
    input_.consume(bracket_at + 1);
    at_first_record_ = false;
    return go_to(State::kArrayOpened);
  }

  Step skip_separators() {
    if (input_.data().starts_with(kRecordSeparator)) {
      input_.consume(1);
      is_text_sequence_ = true;
      assume_rows();
      return std::nullopt;
    }
    const std::uint64_t start_byte = input_.consumed_bytes();
    SLUICE_TRY(text_.skip(kHole.substr(0, 1)));
    const std::uint64_t nuls = input_.consumed_bytes() - start_byte;
    if (nuls < kHole.size() || std::exchange(told_of_nuls_, true)) return std::nullopt;
    reason_ = fmt::format(
        "skipped {} NUL bytes between records, as log rotation or a crash leaves them", nuls);
    return Piece{Piece::Kind::kNotice, {}, text_.line, reason_};
  }

  Step within_line() {
    const std::optional<char> first = SLUICE_TRY(text_.skip(kBlanks));
    if (!first) return Piece{};
    if (first == '\n') {
      input_.consume(1);
      ++text_.line;
      return go_to(State::kAtLine);
    }
    if (is_separator(first)) return skip_separators();
    if (first == '[' && arrays_ == ArrayUse::kPages) return open_array(0);
    if (first != '{' && first != '[') return bad_lines();
    SLUICE_TRY(scan_value());
    const bool binary =
        at_first_record_ && input_.data().substr(0, scanner_.size_bytes()).contains('\0');
    if (scanner_.status() != Status::kComplete || binary) return bad_lines();
    const std::size_t next_at = SLUICE_TRY(text_.find_first_not_of(kBlanks, scanner_.size_bytes()));
    const char next = text_.byte_at(next_at).value_or('\n');
    // Parsed first, so that a log line such as [INFO][main] stays in one piece.
    const bool another_array =
        next == '[' && parser_.parse_padded(input_.data().substr(0, scanner_.size_bytes()));
    if (next != '\n' && next != '{' && !is_separator(next) && !another_array) return bad_lines();
    return take_scanned_value();
  }

  // Reports the record that begins here and has no end that can be trusted.
  Step bad_lines() {
    const InputBuffer::Line line = SLUICE_TRY(input_.peek_line(max_record_bytes_));
    const std::string_view text = line.text.substr(0, line.text.find_last_not_of(kBlanks) + 1);
    const bool scanned = text.starts_with('{') || text.starts_with('[');
    const bool complete = scanned && scanner_.status() == Status::kComplete;
    bad_record_is_indented_ = scanned && (complete ? scanner_.line_breaks() > 0
                                                   : std::string_view("{[,").contains(text.back()));
    const bool foreign =
        at_first_record_ && !text.starts_with('{') && !(line.too_long && text.starts_with('"'));
    if (scanned && !foreign && text.contains(kHole)) {
      reason_ = "not valid JSON: NUL bytes cut it short, as a crash leaves them";
    } else if (foreign || (at_first_record_ && text.contains('\0'))) {
      reason_ = foreign_reason(text);
    } else {
      reason_ = SLUICE_TRY(explain_bad_line(text, line.too_long, scanned));
    }
    state_ = State::kInBadLine;
    nul_run_bytes_ = 0;
    return Piece{.kind = foreign ? Piece::Kind::kForeign : Piece::Kind::kBad,
                 .line = text_.line,
                 .reason = reason_,
                 .may_be_partial = !line.ended && !line.too_long,
                 .continues = true};
  }

  Outcome<std::string> explain_bad_line(std::string_view text, bool too_long, bool scanned) {
    if (scanned && scanner_.depth() > kMaxJsonDepth) return too_deep_reason();
    if (too_long || (scanned && scanner_.size_bytes() >= max_scanned_bytes())) {
      return explain_too_large(text);
    }
    if (!scanned) return fmt::format("not valid JSON: {}", excerpt(text));
    if (scanner_.status() != Status::kComplete) {
      return fmt::format("not valid JSON: a closing quote or bracket is missing from {}",
                         excerpt(text));
    }
    const std::size_t next = SLUICE_TRY(text_.find_first_not_of(kBlanks, scanner_.size_bytes()));
    return fmt::format("not valid JSON: {} follows the end of the value",
                       excerpt(input_.data().substr(next, 1)));
  }

  std::string explain_too_large(std::string_view text) const {
    const bool may_wrap = at_first_record_ && text.starts_with('{');
    return too_large_reason(max_record_bytes_) +
           (may_wrap ? "; if it wraps an array of records, name that with --records-at FIELD" : "");
  }

  // A bad line ends at its line end, or where a writer that had been cut short began again.
  Step in_bad_line() {
    const bool more = SLUICE_TRY(input_.require(1));
    if (!more) return Piece{};
    const std::string_view data = input_.data();
    std::size_t size = 0;
    for (; size < data.size() && state_ == State::kInBadLine; ++size) {
      const char c = data[size];
      if ((c == '{' && nul_run_bytes_ >= kHole.size()) ||
          (c == kRecordSeparator && is_text_sequence_)) {
        state_ = State::kAtLine;
        break;
      }
      nul_run_bytes_ = c == '\0' ? nul_run_bytes_ + 1 : 0;
      if (c != '\n') continue;
      ++text_.line;
      state_ = bad_record_is_indented_ ? State::kAfterBadLine : State::kAtLine;
    }
    input_.consume(size);
    return Piece{.kind = Piece::Kind::kBadText,
                 .text = data.substr(0, size),
                 .continues = state_ == State::kInBadLine};
  }

  // A broken document goes on for as long as its lines look like the inside or the end of one.
  Step after_bad_line() {
    const std::size_t indent_bytes = SLUICE_TRY(text_.find_first_not_of(" \t", 0));
    const std::string_view first = input_.data().substr(indent_bytes, 1);
    const bool inside =
        indent_bytes > indent_bytes_ || first == "\"" || first == "}" || first == "]";
    return go_to(inside ? State::kInBadLine : State::kAtLine);
  }

  Step next_element() {
    std::optional<char> first = SLUICE_TRY(text_.skip(kJsonSpaces));
    if (first == ']') return close_array();
    if (first && state_ == State::kAfterElement) {
      if (first != ',') return broken_array("a comma or a closing bracket is missing");
      input_.consume(1);
      first = SLUICE_TRY(text_.skip(kJsonSpaces));
    }
    if (!first) return array_cut_short();
    if (first == ']' || first == ',') return broken_array("a comma has no record after it");
    SLUICE_TRY(scan_value());
    if (scanner_.status() == Status::kComplete) {
      state_ = State::kAfterElement;
      return take_scanned_value();
    }
    if (scanner_.depth() > kMaxJsonDepth) {
      reason_ = too_deep_reason();
    } else if (scanner_.status() == Status::kBroken) {
      return broken_array("a closing quote or bracket is missing");
    } else if (scanner_.size_bytes() >= max_scanned_bytes()) {
      reason_ = too_large_reason(max_record_bytes_);
    } else {
      return array_cut_short();
    }
    state_ = State::kInBadElement;
    scanner_ = {};
    return Piece{
        .kind = Piece::Kind::kBad, .line = text_.line, .reason = reason_, .continues = true};
  }

  Step close_array() {
    input_.consume(1);
    if (wrapper_) return go_to(State::kInWrapper);
    if (!array_must_be_alone_) return go_to(State::kAtLine);
    const std::uint64_t line = text_.line;
    const std::optional<char> more = SLUICE_TRY(text_.skip(kJsonSpaces));
    if (!more) return Piece{};
    return fail(
        "line {}: this array is above the record limit, so its elements were taken as records, but "
        "more follows it: {} (and raise --max-record-bytes)",
        line, kArraysAdvice);
  }

  Step in_bad_element() {
    if (scanner_.status() == Status::kBroken) {
      return broken_array("a closing quote or bracket is missing");
    }
    const bool more = SLUICE_TRY(input_.require(1));
    if (!more) return array_cut_short();
    const std::string_view part = input_.data().substr(0, scanner_.scan(input_.data()));
    input_.consume(part.size());
    if (scanner_.status() == Status::kComplete) {
      text_.line += scanner_.line_breaks();
      state_ = State::kAfterElement;
    }
    return Piece{
        .kind = Piece::Kind::kBadText, .text = part, .continues = state_ == State::kInBadElement};
  }

  Step in_wrapper() {
    const bool found = SLUICE_TRY(wrapper_->find_array());
    return found ? open_array(0) : Piece{};
  }

  std::string array_name() const {
    return wrapper_ ? "the array " + excerpt(wrapper_->path()) : "the top-level array";
  }

  Step broken_array(std::string_view cause) const {
    return fail("line {}: {} is not valid JSON: {}; mend it there", text_.line, array_name(),
                cause);
  }

  Step array_cut_short() const {
    return fail("line {}: {} is cut short, with no closing bracket; fetch or write the file again",
                text_.line, array_name());
  }

  // One more than a record may take, since a number is only seen to end at the byte after it.
  std::size_t max_scanned_bytes() const {
    return max_record_bytes_ + 1 +
           (scanner_.line_breaks() > 0 ? indentation_allowance_bytes(max_record_bytes_) : 0);
  }

  // Scans the value that the input begins with, until it or the input ends or it is too large.
  Outcome<> scan_value() {
    scanner_ = {};
    while (scanner_.status() == Status::kOpen && scanner_.size_bytes() < max_scanned_bytes()) {
      const bool more = SLUICE_TRY(input_.require(scanner_.size_bytes() + 1));
      if (!more) break;
      scanner_.scan(input_.data().substr(0, max_scanned_bytes()).substr(scanner_.size_bytes()));
    }
    return {};
  }

  Piece take_scanned_value() {
    Piece piece{Piece::Kind::kBad, input_.data().substr(0, scanner_.size_bytes()), text_.line};
    input_.consume(piece.text.size());
    text_.line += scanner_.line_breaks();
    // Parsed before it is minified, which would make one number of `1 2`.
    if (!parser_.parse_padded(piece.text)) {
      reason_ = parser_.fault();
    } else if (const auto body = scanner_.line_breaks() > 0 ? parser_.minified() : piece.text;
               body.size() > max_record_bytes_) {
      reason_ = explain_too_large(body);
    } else {
      return Piece{Piece::Kind::kRecord, body, piece.line};
    }
    piece.reason = reason_;
    return piece;
  }

  TextCursor text_;
  InputBuffer& input_ = text_.input;
  std::size_t max_record_bytes_;
  JsonParser& parser_;
  std::optional<ArrayUse> arrays_;  // Empty until the input shows it.
  std::optional<WrapperWalker> wrapper_;
  ValueScanner scanner_;
  State state_ = State::kAtLine;
  std::size_t indent_bytes_ = 0;   // Of the line on which the current record began.
  std::size_t nul_run_bytes_ = 0;  // At the end of what has been passed of a bad line.
  bool array_must_be_alone_ = false;
  bool at_first_record_ = true;
  bool bad_record_is_indented_ = false;
  bool is_text_sequence_ = false;
  bool told_of_nuls_ = false;
  std::string reason_;
};

}  // namespace

std::unique_ptr<Splitter> split_json(InputBuffer input, std::size_t max_record_bytes,
                                     JsonParser& parser, const JsonLayout& layout) {
  return std::make_unique<JsonSplitter>(std::move(input), max_record_bytes, parser, layout);
}

}  // namespace sluice::cli
