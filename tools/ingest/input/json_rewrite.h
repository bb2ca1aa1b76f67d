// Works round the valid JSON that simdjson refuses, and the digits that it forgets.
#pragma once

#include <string>
#include <string_view>

namespace sluice::cli {

// What becomes of a number that is not a 64-bit signed integer.
enum class WideNumbers {
  kZero,   // 0.0
  kQuote,  // A string of its text.
};

// Sets `out` to `text` with its wide numbers replaced, and with \ufffd for each escape of an
// unpaired surrogate. Valid JSON stays valid, and with kZero nothing else becomes so.
void rewrite_json(std::string_view text, WideNumbers wide_numbers, std::string& out);

}  // namespace sluice::cli
