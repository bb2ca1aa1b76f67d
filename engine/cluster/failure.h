#pragma once

#include <algorithm>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

#include "sluice/error.h"

namespace sluice::cluster {

inline std::unexpected<Error> failure(ErrorCode code, std::string message) {
  return std::unexpected(Error{code, std::move(message)});
}

// A name from a caller, fit for a message of one line.
inline std::string in_quotes(std::string_view name) {
  std::string text(name);
  std::ranges::replace_if(text, [](unsigned char each) { return each < ' ' || each == 0x7f; }, '?');
  return '\'' + text + '\'';
}

}  // namespace sluice::cluster
