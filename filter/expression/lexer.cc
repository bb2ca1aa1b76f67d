#include "filter/expression/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "filter/expression/characters.h"
#include "io/support/element_step.h"

namespace sluice::filter::sql {
namespace {

constexpr bool is_digit(char byte) noexcept { return byte >= '0' && byte <= '9'; }

constexpr char to_lower(char byte) noexcept {
  return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
}

bool is_logical_operator(std::string_view spelling) {
  const Token word{.spelling = spelling};
  return word.is("not") || word.is("and") || word.is("or");
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  Token next() {
    while (is_space(peek())) ++position_;
    start_ = position_;
    Token token = scan();
    token.position_bytes = start_;
    token.spelling = scanned();
    return token;
  }

 private:
  static Token malformed(std::string_view expected) {
    return {.kind = TokenKind::kMalformed, .expected = expected};
  }

  bool at_end() const { return position_ == text_.size(); }
  char peek() const { return at_end() ? '\0' : text_[position_]; }
  std::string_view rest() const { return text_.substr(position_); }
  std::string_view scanned() const { return text_.substr(start_, position_ - start_); }

  bool take(std::string_view wanted) {
    if (!rest().starts_with(wanted)) return false;
    position_ += wanted.size();
    return true;
  }

  // Letters of any script count. The curly quotes, dashes and odd spaces of pasted text (U+00A0
  // and U+2000 to U+203F) do not, or they would quietly become part of a name.
  bool at_word_character() const {
    const char byte = to_lower(peek());
    if ((byte & 0x80) != 0)
      return !rest().starts_with("\xc2\xa0") && !rest().starts_with("\xe2\x80");
    return (byte >= 'a' && byte <= 'z') || is_digit(byte) || byte == '_';
  }

  std::string_view take_word() {
    const std::size_t first = position_;
    while (at_word_character()) ++position_;
    return text_.substr(first, position_ - first);
  }

  Token scan() {
    if (at_end()) return {};
    if (take("0x")) return scan_binary();
    if (is_digit(peek())) return scan_number();
    if (peek() == '\'' || peek() == '"') return scan_string();
    if (peek() == '[' || at_word_character()) return scan_name();
    if (take("@")) {
      take_word();
      return {.kind = TokenKind::kAttribute};
    }
    if (!take("<>") && !take("!=") && !take("<=") && !take(">="))
      position_ = character_end(text_, position_);
    return {.kind = TokenKind::kSymbol};
  }

  Token scan_binary() {
    constexpr std::string_view kExpected = "pairs of hex digits after 0x";
    const std::string_view digits = take_word();
    if (digits.empty() || digits.size() % 2 != 0) return malformed(kExpected);
    Token token{.kind = TokenKind::kBinary};
    for (std::size_t i = 0; i < digits.size(); i += 2) {
      unsigned char byte = 0;
      const char* const pair = &digits[i];
      if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return malformed(kExpected);
      token.bytes += static_cast<char>(byte);
    }
    return token;
  }

  // Such as 2026-11-07 or 2026/1/7, which as arithmetic would quietly match the wrong records. The
  // years are those that a record's time can have.
  bool take_bare_date() {
    const auto take_part = [&](std::size_t max_digits, int least, int most) {
      const std::string_view part = rest().substr(0, rest().find_first_not_of("0123456789"));
      int value = 0;
      std::from_chars(part.begin(), part.end(), value);
      return part.size() <= max_digits && value >= least && value <= most && take(part);
    };
    const auto take_date = [&](std::string_view separator) {
      const bool taken = take_part(4, 1678, 2261) && take(separator) && take_part(2, 1, 12) &&
                         take(separator) && take_part(2, 1, 31) && peek() != '.';
      if (!taken) position_ = start_;
      return taken;
    };
    return take_date("-") || take_date("/");
  }

  // Takes trailing letters too, so that 10ms is refused whole.
  Token scan_number() {
    if (take_bare_date()) {
      return malformed(
          "a date in quotes, or for @time in epoch milliseconds (or spaces, to calculate)");
    }
    take_word();
    while (take(".")) take_word();
    if (to_lower(scanned().back()) == 'e' && (take("+") || take("-"))) take_word();
    const std::optional<Value> number = parse_number(scanned(), OutOfRange::kRefuse);
    if (!number) return malformed("a number that a double can hold, such as 12, 0.5 or 1.5E3");
    return {.kind = TokenKind::kNumber, .number = *number};
  }

  Token scan_string() {
    const std::string_view quote = rest().substr(0, 1);
    take(quote);
    Token token{.kind = TokenKind::kString};
    while (!at_end()) {
      if (take(quote) && !rest().starts_with(quote)) return token;
      token.bytes += text_[position_++];
    }
    return malformed("a string with a closing quote");
  }

  Token scan_name() {
    Token token{.kind = TokenKind::kName};
    do {
      std::string part;
      if (!take("[")) {
        part = take_word();
        if (part.empty()) return malformed("a name after the dot");
      } else if (!take_bracketed(part)) {
        return malformed(at_end() ? "a name with a closing ]" : "a name with no control character");
      }
      while (const auto step = io::element_step(rest())) {
        if (is_logical_operator(scanned())) break;  // As in NOT[0], where 0 is a name.
        part += rest().substr(0, step->size_bytes);
        position_ += step->size_bytes;
      }
      token.path.push_back(std::move(part));
    } while (take("."));
    return token;
  }

  bool take_bracketed(std::string& part) {
    while (!is_control(peek())) {
      if (take("]") && peek() != ']') return true;
      if (rest().starts_with("[[")) ++position_;
      part += text_[position_++];
    }
    return false;
  }

  std::string_view text_;
  std::size_t start_ = 0;  // Of the token being scanned.
  std::size_t position_ = 0;
};

}  // namespace

bool Token::is(std::string_view word) const noexcept {
  return std::ranges::equal(spelling, word, {}, to_lower);
}

std::vector<Token> tokenize(std::string_view text) {
  Lexer lexer(text);
  std::vector<Token> tokens;
  do {
    tokens.push_back(lexer.next());
  } while (tokens.back().kind != TokenKind::kEnd && tokens.back().kind != TokenKind::kMalformed);
  return tokens;
}

}  // namespace sluice::filter::sql
