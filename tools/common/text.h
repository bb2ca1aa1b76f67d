// Turns arbitrary bytes into text that is safe to show.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace sluice::cli {

// `bytes` with control characters, marks that reorder text, and anything that is not UTF-8 written
// as \xNN, so that a terminal shows them instead of obeying them.
std::string printable(std::string_view bytes);

// The beginning of `bytes` in single quotes, for a message.
std::string excerpt(std::string_view bytes);

// `text` as it has to be typed for a shell to pass it on unchanged.
std::string shell_word(std::string_view text);

// Such as "1 record" and "2 records".
std::string counted(std::uint64_t count, std::string_view noun);

std::string join(std::span<const std::string> parts, std::string_view separator);

// Appends a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& out, std::string_view bytes);
std::string json_string(std::string_view bytes);

// The inside of that string, and the same with all but ASCII escaped, as Python writes it.
std::string escaped_for_json(std::string_view bytes);
std::string escaped_for_ascii_json(std::string_view bytes);

// Appends a JSON string that holds `bytes` in base64.
void append_json_base64(std::string& out, std::string_view bytes);

}  // namespace sluice::cli
