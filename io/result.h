#pragma once

#include <expected>
#include <string>
#include <system_error>
#include <utility>

#include "io/support/try.h"

namespace sluice::io {

struct Error {
  int number = 0;      // An errno.
  std::string action;  // What could not be done, such as "write".
  std::string path;    // Empty if no file was involved.
};

template <typename T = void>
using Result = std::expected<T, Error>;

inline std::unexpected<Error> fail(int number, std::string action, std::string path = {}) {
  return std::unexpected(Error{number, std::move(action), std::move(path)});
}

inline std::string describe(int number) { return std::generic_category().message(number); }

}  // namespace sluice::io
