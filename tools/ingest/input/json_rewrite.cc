#include "ingest/input/json_rewrite.h"

#include <charconv>
#include <cstdint>

namespace sluice::cli {
namespace {

constexpr std::size_t kEscapeBytes = 6;  // Of \uXXXX.

bool is_json_digit(char c) { return c >= '0' && c <= '9'; }

bool is_number_character(char c) {
  return is_json_digit(c) || c == '-' || c == '+' || c == '.' || c == 'e' || c == 'E';
}

bool skip_digits(std::string_view& text) {
  const std::size_t size_before = text.size();
  while (!text.empty() && is_json_digit(text.front())) text.remove_prefix(1);
  return text.size() < size_before;
}

bool skip(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

bool is_json_number(std::string_view token) {
  skip(token, '-');
  if (!skip(token, '0') && !skip_digits(token)) return false;
  if (skip(token, '.') && !skip_digits(token)) return false;
  if (skip(token, 'e') || skip(token, 'E')) {
    if (!skip(token, '+')) skip(token, '-');
    if (!skip_digits(token)) return false;
  }
  return token.empty();
}

bool is_wide_number(std::string_view token) {
  std::int64_t integer = 0;
  const auto [end, error] = std::from_chars(token.begin(), token.end(), integer);
  return (error != std::errc() || end != token.end()) && is_json_number(token);
}

enum class Surrogate { kNone, kHigh, kLow };

Surrogate leading_surrogate(std::string_view text) {
  if (text.size() < kEscapeBytes || !text.starts_with("\\u")) return Surrogate::kNone;
  std::uint16_t unit = 0;
  std::from_chars(text.begin() + 2, text.begin() + kEscapeBytes, unit, 16);
  if (unit < 0xD800 || unit > 0xDFFF) return Surrogate::kNone;
  return unit < 0xDC00 ? Surrogate::kHigh : Surrogate::kLow;
}

// Copies `text` to `out` in runs, between the replacements.
class Rewriter {
 public:
  Rewriter(std::string_view text, WideNumbers wide_numbers, std::string& out)
      : text_(text), wide_numbers_(wide_numbers), out_(out) {}

  void run() {
    for (std::size_t at = 0; at < text_.size();) {
      if (text_[at] == '"') {
        at = pass_string(at + 1);
      } else if (text_[at] == '-' || is_json_digit(text_[at])) {
        at = pass_number(at);
      } else {
        ++at;
      }
    }
    out_ += text_.substr(copied_bytes_);
  }

 private:
  std::size_t pass_string(std::size_t at) {
    while (at < text_.size() && text_[at] != '"') at = text_[at] == '\\' ? pass_escape(at) : at + 1;
    return at + 1;
  }

  std::size_t pass_escape(std::size_t at) {
    const Surrogate first = leading_surrogate(text_.substr(at));
    if (first == Surrogate::kNone) return at + 2;
    const std::size_t end = at + kEscapeBytes;
    if (first == Surrogate::kHigh && leading_surrogate(text_.substr(end)) == Surrogate::kLow) {
      return end + kEscapeBytes;
    }
    drop(at, end);
    out_ += "\\ufffd";
    return end;
  }

  std::size_t pass_number(std::size_t at) {
    std::size_t end = at;
    while (end < text_.size() && is_number_character(text_[end])) ++end;
    const std::string_view token = text_.substr(at, end - at);
    if (!is_wide_number(token)) return end;
    drop(at, end);
    if (wide_numbers_ == WideNumbers::kZero) {
      out_ += "0.0";
    } else {
      out_.append(1, '"').append(token).append(1, '"');
    }
    return end;
  }

  void drop(std::size_t begin, std::size_t end) {
    out_ += text_.substr(copied_bytes_, begin - copied_bytes_);
    copied_bytes_ = end;
  }

  std::string_view text_;
  WideNumbers wide_numbers_;
  std::string& out_;
  std::size_t copied_bytes_ = 0;
};

}  // namespace

void rewrite_json(std::string_view text, WideNumbers wide_numbers, std::string& out) {
  out.clear();
  Rewriter(text, wide_numbers, out).run();
}

}  // namespace sluice::cli
