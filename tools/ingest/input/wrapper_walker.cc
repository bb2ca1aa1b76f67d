#include "ingest/input/wrapper_walker.h"

#include "common/text.h"
#include "ingest/input/decoding.h"
#include "ingest/input/value_scanner.h"

namespace sluice::cli {

Outcome<bool> WrapperWalker::find_array() {
  for (;;) {
    if (path_bytes_matched_.empty()) {
      const bool entered = SLUICE_TRY(enter_document());
      if (!entered) return false;
    }
    const std::optional<char> first = SLUICE_TRY(text_.skip(" \t\r\n,"));
    if (first == '"') {
      const bool at_array = SLUICE_TRY(take_member());
      if (at_array) return true;
      continue;
    }
    if (first != '}') return malformed();
    text_.input.consume(1);
    path_bytes_matched_.pop_back();
    if (path_bytes_matched_.empty() && !document_has_path_) {
      return fail("line {}: the document has no field {}; check the spelling of --records-at",
                  document_line_, excerpt(path_));
    }
  }
}

// False at the end of the input.
Outcome<bool> WrapperWalker::enter_document() {
  for (;;) {
    const std::optional<char> first = SLUICE_TRY(text_.skip(kJsonSpaces));
    if (!first && in_array_of_documents_) return malformed();
    if (!first) return false;
    const bool marked = SLUICE_TRY(text_.input.starts_with(kUtf8ByteOrderMark));
    const std::string_view punctuation = in_array_of_documents_ ? ",]" : "[";
    if (first != '{' && !marked && !punctuation.contains(*first)) {
      const InputBuffer::Line found = SLUICE_TRY(text_.input.peek_line(text_.max_record_bytes));
      return fail(
          "line {}: --records-at needs JSON objects, but found {}; remove that, or leave the flag "
          "out",
          text_.line, excerpt(found.text));
    }
    text_.input.consume(marked ? kUtf8ByteOrderMark.size() : 1);
    if (first == '{') break;
    if (!marked) in_array_of_documents_ = first != ']';
  }
  path_bytes_matched_.push_back(0);
  document_line_ = text_.line;
  document_has_path_ = false;
  return true;
}

// True if its value is an array of records, which is then left unconsumed.
Outcome<bool> WrapperWalker::take_member() {
  const std::optional<std::string> key = SLUICE_TRY(take_key());
  const std::optional<char> colon = SLUICE_TRY(text_.skip(kJsonSpaces));
  if (colon != ':') return malformed();
  text_.input.consume(1);
  const std::optional<char> first = SLUICE_TRY(text_.skip(kJsonSpaces));
  if (!first) return malformed();

  const std::string_view rest = std::string_view(path_).substr(path_bytes_matched_.back());
  if (key == rest) {
    document_has_path_ = true;
    if (first == '[') return true;
    if (first != 'n') {  // Many programs write an empty page as null.
      return fail("line {}: {} is not an array; give --records-at the field that is", text_.line,
                  excerpt(path_));
    }
  } else if (key && first == '{' && rest.starts_with(*key + '.')) {
    text_.input.consume(1);
    path_bytes_matched_.push_back(path_bytes_matched_.back() + key->size() + 1);
    return false;
  }
  SLUICE_TRY(skip_value());
  return false;
}

// Nothing, if it is too long to be a part of the path.
Outcome<std::optional<std::string>> WrapperWalker::take_key() {
  const std::size_t max_bytes = 6 * path_.size() + 2;  // All in \uXXXX escapes, with its quotes.
  ValueScanner scanner;
  while (scanner.status() == ValueScanner::Status::kOpen && scanner.size_bytes() < max_bytes) {
    const bool more = SLUICE_TRY(text_.input.require(scanner.size_bytes() + 1));
    if (!more) break;
    scanner.scan(text_.input.data().substr(0, max_bytes).substr(scanner.size_bytes()));
  }
  std::optional<std::string> key;
  if (scanner.status() == ValueScanner::Status::kComplete) {
    if (!parser_.parse_padded(text_.input.data().substr(0, scanner.size_bytes())))
      return malformed();
    key = parser_.root().text;
  }
  SLUICE_TRY(skip_value());
  return key;
}

Outcome<> WrapperWalker::skip_value() {
  ValueScanner scanner;
  while (scanner.status() == ValueScanner::Status::kOpen) {
    const bool more = SLUICE_TRY(text_.input.require(1));
    if (!more) break;
    text_.input.consume(scanner.scan(text_.input.data()));
  }
  text_.line += scanner.line_breaks();
  if (scanner.status() != ValueScanner::Status::kComplete) return malformed();
  return {};
}

std::unexpected<Failure> WrapperWalker::malformed() const {
  return fail(
      "line {}: the document around the records is cut short or not valid JSON; mend it there",
      text_.line);
}

}  // namespace sluice::cli
