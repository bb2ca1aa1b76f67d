// Making and passing on errors inside the engine.
#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "io/envelope.h"
#include "io/result.h"
#include "sluice/error.h"

namespace sluice::engine {

// Escapes control characters and bytes that are not UTF-8, so that the text is safe on a terminal.
std::string printable(std::string_view text);

std::unexpected<Error> fail(ErrorCode code, std::string_view message);

// "`what` is `size`, above the limit of `limit`".
std::unexpected<Error> over_limit(std::string_view what, std::uint64_t size, std::uint64_t limit);

std::unexpected<Error> too_new(std::string_view path);

std::unexpected<Error> closed_error(std::string_view stream_directory);

Error as_error(const io::Error& error);
// Carries an object store's error through an io::File, for as_error to give back.
io::Error as_remote_error(const Error& error);
inline Error as_error(Error error) { return error; }

// The standard library throws when memory or threads run out. This error takes no memory.
template <typename Body>
auto without_exceptions(const Body& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception&) {
    return std::unexpected(Error{ErrorCode::kNoResources, "out of memory"});
  }
}

}  // namespace sluice::engine

template <>
struct sluice::io::ErrorConversion<sluice::io::Error, sluice::Error> {
  static sluice::Error convert(const io::Error& error) { return engine::as_error(error); }
};
