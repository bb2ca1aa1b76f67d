#include "ingest/input/array_guess.h"

#include "ingest/input/value_scanner.h"

namespace sluice::cli {
namespace {

// Where the first thing that is not an empty array begins.
Outcome<std::size_t> pass_empty_arrays(TextCursor& text) {
  for (std::size_t from = 0;;) {
    const std::size_t start = SLUICE_TRY(text.find_first_not_of(kJsonSpaces, from));
    if (text.byte_at(start) != '[' || start > text.max_record_bytes) return start;
    const std::size_t inside = SLUICE_TRY(text.find_first_not_of(kJsonSpaces, start + 1));
    if (text.byte_at(inside) != ']') return start;
    from = inside + 1;
  }
}

Outcome<ValueScanner> scan_array(TextCursor& text, std::size_t start, bool first_line_only) {
  ValueScanner scanner;
  while (scanner.status() == ValueScanner::Status::kOpen &&
         scanner.size_bytes() < text.max_record_bytes &&
         (!first_line_only || scanner.line_breaks() == 0)) {
    const bool more = SLUICE_TRY(text.input.require(start + scanner.size_bytes() + 1));
    if (!more) break;
    scanner.scan(
        text.input.data().substr(start, text.max_record_bytes).substr(scanner.size_bytes()));
  }
  return scanner;
}

Outcome<bool> ends_at(TextCursor& text, std::size_t at) {
  const Outcome<std::size_t> next = text.find_first_not_of(kJsonSpaces, at);
  if (next) return !text.byte_at(*next);
  // The pipe was still open, and what it gave must be stored.
  if (next.error().kind == Failure::Kind::kStopped) return false;
  return std::unexpected(next.error());
}

}  // namespace

Outcome<ArrayGuess> guess_array_use(TextCursor& text, JsonParser& parser) {
  const std::size_t start = SLUICE_TRY(pass_empty_arrays(text));
  if (text.byte_at(start) != '[')
    return text.byte_at(start) ? ArrayGuess::kRows : ArrayGuess::kPages;
  const std::size_t inside = SLUICE_TRY(text.find_first_not_of(kJsonSpaces, start + 1));
  const bool begins_with_object = text.byte_at(inside) == '{';
  const ValueScanner scanner = SLUICE_TRY(scan_array(text, start, begins_with_object));
  const bool complete = scanner.status() == ValueScanner::Status::kComplete;
  const bool one_line = scanner.line_breaks() == 0;
  if (begins_with_object) {
    const bool mixed = complete && one_line &&
                       parser.parse_padded(text.input.data().substr(start, scanner.size_bytes())) &&
                       !parser.is_array_of_objects();
    if (!mixed) return ArrayGuess::kPages;
  }
  if (!complete) return ArrayGuess::kPagesIfAlone;
  const bool last = SLUICE_TRY(ends_at(text, start + scanner.size_bytes()));
  if (last && text.input.data().find('[') == start) return ArrayGuess::kPages;
  return one_line ? ArrayGuess::kRows : ArrayGuess::kAmbiguous;
}

}  // namespace sluice::cli
