// How every part of the command reports that it could not do its job.
#pragma once

#include <fmt/core.h>

#include <expected>
#include <string>
#include <system_error>
#include <utility>

#include "io/support/try.h"
#include "sluice/error.h"

namespace sluice::cli {

struct Failure {
  enum class Kind {
    kFailed,        // Exit status 1.
    kWrongCall,     // Exit status 2.
    kStopped,       // A stop was requested before the work was done. Exit status 1.
    kOutputClosed,  // Nobody reads standard output any more. No message, and exit status 0.
  };

  Failure(Kind failure_kind, std::string text) : kind(failure_kind), message(std::move(text)) {}
  // Implicit, so that the engine's errors pass through SLUICE_TRY.
  Failure(Error error) : kind(Kind::kFailed), message(std::move(error.message)) {}

  Kind kind;
  std::string message;    // The cause and the way out. It is made printable when it is printed.
  std::string last_line;  // For standard error after the message, if scripts look for it there.
};

template <typename T = void>
using Outcome = std::expected<T, Failure>;

template <typename... Args>
std::unexpected<Failure> fail(fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(
      Failure(Failure::Kind::kFailed, fmt::format(format, std::forward<Args>(args)...)));
}

template <typename... Args>
std::unexpected<Failure> wrong_call(fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(
      Failure(Failure::Kind::kWrongCall, fmt::format(format, std::forward<Args>(args)...)));
}

inline std::unexpected<Failure> stopped(std::string message) {
  return std::unexpected(Failure(Failure::Kind::kStopped, std::move(message)));
}

// For an engine call whose arguments the user typed: a refusal of them is a wrong call.
template <typename T>
Outcome<T> blame_arguments(Result<T> result) {
  if (!result && (result.error().code == ErrorCode::kInvalidArgument ||
                  result.error().code == ErrorCode::kLimitExceeded)) {
    return wrong_call("{}", result.error().message);
  }
  return Outcome<T>(std::move(result));
}

inline std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace sluice::cli
