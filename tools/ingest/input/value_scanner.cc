#include "ingest/input/value_scanner.h"

namespace sluice::cli {

std::size_t ValueScanner::scan(std::string_view bytes) {
  std::size_t at = 0;
  while (at < bytes.size() && status_ == Status::kOpen) {
    if (in_string_) {
      at = scan_string(bytes, at);
    } else if (accept_outside_string(bytes[at])) {
      ++at;
    }
  }
  size_bytes_ += at;
  return at;
}

std::size_t ValueScanner::scan_string(std::string_view bytes, std::size_t at) {
  bool escaped = escaped_;
  for (; at < bytes.size(); ++at) {
    const char c = bytes[at];
    if (c == '\n') {
      status_ = Status::kBroken;
      return at;
    }
    if (c == '"' && !escaped) {
      in_string_ = false;
      if (depth_ == 0) status_ = Status::kComplete;
      ++at;
      break;
    }
    escaped = c == '\\' && !escaped;
  }
  escaped_ = escaped;
  return at;
}

// Returns false, having left kOpen, if `c` is not part of the value.
bool ValueScanner::accept_outside_string(char c) {
  // A number or a word has no closing mark of its own.
  if (depth_ == 0 && (is_json_space(c) || c == ',' || c == ']' || c == '}')) {
    status_ = value_may_start_ ? Status::kBroken : Status::kComplete;
    return false;
  }
  if (is_json_space(c)) {
    if (c == '\n') ++line_breaks_;
    at_line_start_ = c == '\n';
    return true;
  }
  const bool opens = c == '{' || c == '[';
  if (at_line_start_ && ((opens && !value_may_start_) || c == '#' || c == kRecordSeparator)) {
    status_ = Status::kBroken;
    return false;
  }
  if (opens) ++depth_;
  if ((c == '}' || c == ']') && --depth_ == 0) status_ = Status::kComplete;
  in_string_ = c == '"';
  value_may_start_ = c == '[' || c == ',' || c == ':';
  at_line_start_ = false;
  return true;
}

}  // namespace sluice::cli
