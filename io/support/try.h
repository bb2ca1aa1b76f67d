// SLUICE_TRY, with which every layer passes an error on to its caller.
#pragma once

#include <expected>
#include <utility>

namespace sluice::io {

// Turns a callee's error into its caller's. A layer specializes it where no constructor does that.
template <typename From, typename To>
struct ErrorConversion {
  static To convert(From error) { return To(std::move(error)); }
};

// An error on its way out of a function, whichever std::expected that function returns.
template <typename From>
class PassedError {
 public:
  explicit PassedError(From error) : error_(std::move(error)) {}

  template <typename T, typename To>
  operator std::expected<T, To>() && {
    return std::unexpected(ErrorConversion<From, To>::convert(std::move(error_)));
  }

 private:
  From error_;
};

}  // namespace sluice::io

// Yields the value of a std::expected, or returns its error from the enclosing function.
// Not within braces that have built a member already: returning from there leaks it.
#define SLUICE_TRY(...)                                                  \
  __extension__({                                                        \
    auto sluice_tried = (__VA_ARGS__);                                   \
    if (!sluice_tried) [[unlikely]]                                      \
      return ::sluice::io::PassedError(std::move(sluice_tried).error()); \
    std::move(sluice_tried).value();                                     \
  })
