// Splits the text of an expression into tokens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "filter/expression/value.h"

namespace sluice::filter::sql {

enum class TokenKind : std::uint8_t {
  kEnd,
  kName,       // A keyword is a name too, until the parser says otherwise.
  kAttribute,  // Such as @key.
  kNumber,
  kString,
  kBinary,
  kSymbol,  // An operator, or any character that starts nothing else.
  kMalformed,
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  std::size_t position_bytes = 0;
  std::string_view spelling;
  std::vector<std::string> path;  // Of kName.
  std::string bytes;              // Of kString and kBinary, decoded.
  Value number;                   // Of kNumber.
  std::string_view expected;      // Of kMalformed: what should have been there.

  // Whether this is the given symbol, or lower-case word in any letter case.
  bool is(std::string_view word) const noexcept;
};

// The last token, and only that, is kEnd or kMalformed. The tokens view `text`.
std::vector<Token> tokenize(std::string_view text);

}  // namespace sluice::filter::sql
