// A line that parses is a record: that is the whole cost of JSON Lines. Only a line that does not
// is scanned, to learn whether it opens a longer document, holds several, or is bad.
#include <algorithm>
#include <optional>
#include <utility>

#include "common/text.h"
#include "ingest/input/decoding.h"
#include "ingest/input/splitter.h"
#include "ingest/input/value_scanner.h"

namespace sluice::cli {
namespace {

using Status = ValueScanner::Status;
constexpr std::string_view kBlanks = " \t\r";
constexpr std::string_view kSpaces = " \t\r\n";

// The record limit applies after minifying, so a record that spans lines may be this much larger.
std::size_t indentation_allowance_bytes(std::size_t max_record_bytes) {
  return std::clamp(3 * max_record_bytes, std::size_t{4} << 10, std::size_t{8} << 20);
}

std::string foreign_reason(std::string_view line) {
  if (line.contains('\0')) {
    return "this is not JSON but binary data, or UTF-16 without a byte-order mark (convert that "
           "with iconv -f utf-16le -t utf-8)";
  }
  const bool tabular = line.find_first_of(",;\t|") != std::string_view::npos &&
                       line.find_first_of("{[<") == std::string_view::npos;
  return fmt::format(
      "{} is not JSON{} to JSON Lines{}, or store each line as text with --format lines",
      excerpt(line), tabular ? ", and looks like CSV: convert the file" : ": convert the file",
      tabular ? " (as with mlr --icsv --ojsonl cat)" : "");
}

class JsonSplitter final : public Splitter {
 public:
  JsonSplitter(InputBuffer input, std::size_t max_record_bytes, JsonParser& parser)
      : input_(std::move(input)), max_record_bytes_(max_record_bytes), parser_(parser) {}

  Outcome<Piece> next() override {
    // The usual case, kept clear of the steps' nested results, which cost a third of a parse.
    const InputBuffer::Line line = InputBuffer::first_line(upcoming().text, max_record_bytes_);
    if (line.ended && !line.too_long && parser_.parse_padded(line.text)) return take_line(line);
    for (;;) {
      const std::optional<Piece> piece = SLUICE_TRY(step());
      if (!piece) continue;
      at_first_record_ = false;
      return *piece;
    }
  }

  Upcoming upcoming() const override {
    if (state_ != State::kAtLine || at_first_record_) return {};
    return {input_.data(), input_.consumed_bytes()};
  }

  Piece take_line(const InputBuffer::Line& line) override {
    input_.consume(line.size_bytes);
    return {Piece::Kind::kRecord, line.text, line_++};
  }

 private:
  enum class State {
    kAtLine,
    kWithinLine,
    kInBadLine,
    kAfterBadLine,
    kArrayOpened,
    kInBadElement,
    kAfterElement,
    kAfterArray,
  };
  // Nothing, if it only moved on.
  using Step = Outcome<std::optional<Piece>>;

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
      case State::kAfterArray:
        break;
    }
    return after_array();
  }

  Step go_to(State state) {
    state_ = state;
    return std::nullopt;
  }

  Step at_line() {
    if (at_first_record_) {
      const bool array = SLUICE_TRY(begins_array_of_records());
      if (array) {
        first_array_line_ = line_;
        return go_to(State::kAfterArray);
      }
    }
    const InputBuffer::Line line = SLUICE_TRY(input_.peek_line(max_record_bytes_));
    if (line.size_bytes == 0) return Piece{};
    if (!line.too_long && parser_.parse_padded(line.text)) return take_line(line);
    if (line.text.starts_with(kUtf8ByteOrderMark)) {  // As when files are joined by cat.
      input_.consume(kUtf8ByteOrderMark.size());
      return std::nullopt;
    }
    if (!line.too_long && line.text.starts_with(kRejectionNotePrefix)) {
      input_.consume(line.size_bytes);
      ++line_;
      return std::nullopt;
    }
    indent_bytes_ = std::min(line.text.find_first_not_of(kBlanks), line.text.size());
    return go_to(State::kWithinLine);
  }

  // An array that ends on its first line, with more to follow, is itself a record of JSON Lines.
  Outcome<bool> begins_array_of_records() {
    const std::size_t start = SLUICE_TRY(find_first_not_of(kBlanks, 0));
    if (!input_.data().substr(start).starts_with('[')) return false;
    const InputBuffer::Line line = SLUICE_TRY(input_.peek_line(max_record_bytes_));
    ValueScanner scanner;
    scanner.scan(line.text.substr(std::min(start, line.text.size())));
    if (scanner.status() != Status::kComplete) return true;
    const std::size_t next = SLUICE_TRY(find_first_not_of(kSpaces, start + scanner.size_bytes()));
    return next == input_.data().size();
  }

  Step within_line() {
    const std::optional<char> first = SLUICE_TRY(skip(kBlanks));
    if (!first) return Piece{};
    if (first == '\n') {
      input_.consume(1);
      ++line_;
      return go_to(State::kAtLine);
    }
    if (first != '{' && first != '[') return bad_lines();
    SLUICE_TRY(scan_value());
    if (scanner_.status() != Status::kComplete) return bad_lines();
    const std::size_t next = SLUICE_TRY(find_first_not_of(kBlanks, scanner_.size_bytes()));
    if (next < input_.data().size() && input_.data()[next] != '\n' && input_.data()[next] != '{') {
      return bad_lines();
    }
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
    if (foreign || (at_first_record_ && text.contains('\0'))) {
      reason_ = foreign_reason(text);
    } else if (scanned && scanner_.depth() > kMaxJsonDepth) {
      reason_ = too_deep_reason();
    } else if (line.too_long || (scanned && scanner_.size_bytes() >= max_scanned_bytes())) {
      reason_ = too_large_reason(max_record_bytes_);
    } else if (complete) {
      const std::size_t next = SLUICE_TRY(find_first_not_of(kBlanks, scanner_.size_bytes()));
      reason_ = fmt::format("not valid JSON: {} follows the end of the value",
                            excerpt(input_.data().substr(next, 1)));
    } else if (scanned) {
      reason_ = fmt::format("not valid JSON: a closing quote or bracket is missing from {}",
                            excerpt(text));
    } else {
      reason_ = fmt::format("not valid JSON: {}", excerpt(text));
    }
    state_ = State::kInBadLine;
    return Piece{foreign ? Piece::Kind::kForeign : Piece::Kind::kBad, {}, line_, reason_};
  }

  Step in_bad_line() {
    const std::string_view part = SLUICE_TRY(input_.take_part_of_line());
    if (part.empty()) return Piece{};
    if (part.ends_with('\n')) {
      ++line_;
      state_ = bad_record_is_indented_ ? State::kAfterBadLine : State::kAtLine;
    }
    return Piece{Piece::Kind::kBadText, part};
  }

  // A broken document goes on for as long as its lines look like the inside or the end of one.
  Step after_bad_line() {
    const std::size_t indent_bytes = SLUICE_TRY(find_first_not_of(" \t", 0));
    const std::string_view first = input_.data().substr(indent_bytes, 1);
    const bool inside =
        indent_bytes > indent_bytes_ || first == "\"" || first == "}" || first == "]";
    return go_to(inside ? State::kInBadLine : State::kAtLine);
  }

  Step next_element() {
    std::optional<char> first = SLUICE_TRY(skip(kSpaces));
    if (first == ']') {
      input_.consume(1);
      if (std::exchange(first_array_line_, 0) == line_) SLUICE_TRY(check_array_was_all());
      return go_to(State::kAfterArray);
    }
    if (first && state_ == State::kAfterElement) {
      if (first != ',') return broken_array("a comma or a closing bracket is missing");
      input_.consume(1);
      first = SLUICE_TRY(skip(kSpaces));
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
    return Piece{Piece::Kind::kBad, {}, line_, reason_};
  }

  // A first line above the record limit is split before it can be seen to be one of several.
  Outcome<> check_array_was_all() {
    const std::uint64_t line = line_;
    const std::optional<char> more = SLUICE_TRY(skip(kSpaces));
    if (!more) return {};
    return fail(
        "line {}: this array is above the record limit, so its elements were taken as records, but "
        "more follows it; if each line is a record, append to a stream with a higher "
        "--max-record-bytes, and if these are arrays of records, give each a file of its own",
        line);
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
      line_ += scanner_.line_breaks();
      state_ = State::kAfterElement;
    }
    return Piece{Piece::Kind::kBadText, part};
  }

  Step after_array() {
    const std::optional<char> first = SLUICE_TRY(skip(kSpaces));
    if (first != '[') {
      at_first_record_ = false;
      return go_to(State::kAtLine);
    }
    input_.consume(1);
    return go_to(State::kArrayOpened);
  }

  Step broken_array(std::string_view cause) const {
    return fail("line {}: the top-level array is not valid JSON: {}; mend it there", line_, cause);
  }

  Step array_cut_short() const {
    return fail(
        "line {}: the top-level array is cut short, with no closing bracket; fetch or write the "
        "file again",
        line_);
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
    Piece piece{Piece::Kind::kBad, input_.data().substr(0, scanner_.size_bytes()), line_};
    input_.consume(piece.text.size());
    line_ += scanner_.line_breaks();
    // Parsed before it is minified, which would make one number of `1 2`.
    if (!parser_.parse_padded(piece.text)) {
      reason_ = parser_.fault();
    } else if (const auto body = scanner_.line_breaks() > 0 ? parser_.minified() : piece.text;
               body.size() > max_record_bytes_) {
      reason_ = too_large_reason(max_record_bytes_);
    } else {
      return Piece{Piece::Kind::kRecord, body, piece.line};
    }
    piece.reason = reason_;
    return piece;
  }

  // Consumes any of `skipped`, and returns the byte after them unless the input ends.
  Outcome<std::optional<char>> skip(std::string_view skipped) {
    for (;;) {
      const std::string_view data = input_.data();
      const std::string_view passed = data.substr(0, data.find_first_not_of(skipped));
      line_ += std::ranges::count(passed, '\n');
      input_.consume(passed.size());
      if (passed.size() < data.size()) return data[passed.size()];
      const bool more = SLUICE_TRY(input_.fill());
      if (!more) return std::nullopt;
    }
  }

  // Looks ahead from `from` without consuming, by at most a record's size. Returns the size of the
  // buffered input only if the input ends there.
  Outcome<std::size_t> find_first_not_of(std::string_view skipped, std::size_t from) {
    for (std::size_t at = from;; ++at) {
      const bool more = SLUICE_TRY(input_.require(at + 1));
      if (!more || !skipped.contains(input_.data()[at]) || at - from > max_record_bytes_) return at;
    }
  }

  InputBuffer input_;
  std::size_t max_record_bytes_;
  JsonParser& parser_;
  ValueScanner scanner_;
  State state_ = State::kAtLine;
  std::uint64_t line_ = 1;
  std::size_t indent_bytes_ = 0;        // Of the line on which the current record began.
  std::uint64_t first_array_line_ = 0;  // Where a top-level array began the input, until it ends.
  bool at_first_record_ = true;
  bool bad_record_is_indented_ = false;
  std::string reason_;
};

}  // namespace

std::unique_ptr<Splitter> split_json(InputBuffer input, std::size_t max_record_bytes,
                                     JsonParser& parser) {
  return std::make_unique<JsonSplitter>(std::move(input), max_record_bytes, parser);
}

}  // namespace sluice::cli
