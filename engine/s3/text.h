// Text on its way into a URL or a message, and out of a reply.
#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/error.h"
#include "sluice/s3.h"

namespace sluice::s3 {

// Percent-encodes as a signature needs it: all but letters, digits and "-._~".
std::string url_encoded(std::string_view text);
// Likewise, but keeps the slashes.
std::string url_encoded_path(std::string_view path);
// Undoes a listing's encoding, in which '+' is a space.
std::string url_decoded(std::string_view text);

// Empty unless all of `text` is a decimal number.
std::optional<std::uint64_t> whole_number(std::string_view text);
std::string_view trimmed(std::string_view text);
std::string lower_cased(std::string text);
// Whether `text` has only ASCII letters, digits and the characters of `others`.
bool is_alphanumeric_or(std::string_view text, std::string_view others);

// Escapes control characters, and bytes that are not UTF-8.
std::string printable(std::string_view text);
// What a message may show of a server's text: its start, without the credentials or pieces of them.
std::string quotable(std::string_view text, const Credentials& credentials);

inline std::unexpected<Error> failure(ErrorCode code, std::string_view message) {
  return std::unexpected(Error{code, printable(message)});
}

inline std::unexpected<Error> invalid(std::string_view message) {
  return failure(ErrorCode::kInvalidArgument, message);
}

}  // namespace sluice::s3
