#include "common/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <optional>

namespace sluice::cli {
namespace {

struct Character {
  std::uint32_t code_point;
  std::size_t size_bytes;
};

// The character that `bytes`, which is not empty, begins with, if that is well-formed UTF-8.
std::optional<Character> decode_utf8(std::string_view bytes) {
  const auto available =
      static_cast<std::int32_t>(std::min<std::size_t>(bytes.size(), U8_MAX_LENGTH));
  const auto* const units = reinterpret_cast<const std::uint8_t*>(bytes.data());
  std::int32_t size = 0;
  UChar32 code_point = 0;
  U8_NEXT(units, size, available, code_point);  // NOLINT: ICU's macro.
  if (code_point < 0) return std::nullopt;
  return Character{static_cast<std::uint32_t>(code_point), static_cast<std::size_t>(size)};
}

bool steers_terminal(std::uint32_t code_point) {
  const bool control = code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0);
  const bool reorders = (code_point >= 0x202A && code_point <= 0x202E) ||
                        (code_point >= 0x2066 && code_point <= 0x2069);
  return control || reorders;
}

bool is_plain_in_json(char byte) {
  return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

}  // namespace

std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto character = decode_utf8(bytes);
    if (character && !steers_terminal(character->code_point)) {
      text += bytes.substr(0, character->size_bytes);
      bytes.remove_prefix(character->size_bytes);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes.front()));
      bytes.remove_prefix(1);
    }
  }
  return text;
}

std::string excerpt(std::string_view bytes) {
  std::size_t shown_bytes = 60;
  if (bytes.size() <= shown_bytes) return fmt::format("'{}'", bytes);
  for (int step = 0; step < 3 && U8_IS_TRAIL(bytes[shown_bytes]); ++step) --shown_bytes;
  return fmt::format("'{}...'", bytes.substr(0, shown_bytes));
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char byte) {
    return absl::ascii_isalnum(byte) || std::string_view("_-.:/@,+=").contains(byte) ||
           !U8_IS_SINGLE(byte);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + absl::StrReplaceAll({text.data(), text.size()}, {{"'", R"('\'')"}}) + "'";
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return absl::StrJoin(parts, {separator.data(), separator.size()});
}

void append_json_string(std::string& out, std::string_view bytes) {
  out += '"';
  for (;;) {
    const auto plain_bytes = std::ranges::find_if_not(bytes, is_plain_in_json) - bytes.begin();
    out += bytes.substr(0, plain_bytes);
    bytes.remove_prefix(plain_bytes);
    if (bytes.empty()) break;
    const auto character = decode_utf8(bytes);
    if (!character) {
      out += "\\ufffd";
    } else if (const auto at = std::string_view("\"\\\n\r\t").find(bytes.front());
               at != std::string_view::npos) {
      out += '\\';
      out += R"("\nrt)"[at];
    } else if (steers_terminal(character->code_point)) {
      out += fmt::format("\\u{:04x}", character->code_point);
    } else {
      out += bytes.substr(0, character->size_bytes);
    }
    bytes.remove_prefix(character ? character->size_bytes : 1);
  }
  out += '"';
}

std::string json_string(std::string_view bytes) {
  std::string text;
  append_json_string(text, bytes);
  return text;
}

std::string escaped_for_json(std::string_view bytes) {
  const std::string quoted = json_string(bytes);
  return quoted.substr(1, quoted.size() - 2);
}

std::string escaped_for_ascii_json(std::string_view bytes) {
  const auto units = icu::UnicodeString::fromUTF8(escaped_for_json(bytes));
  std::string text;
  for (const unsigned unit : std::u16string_view(units.getBuffer(), units.length())) {
    text += unit < 0x80 ? std::string(1, static_cast<char>(unit)) : fmt::format("\\u{:04x}", unit);
  }
  return text;
}

void append_json_base64(std::string& out, std::string_view bytes) {
  out.append(1, '"').append(absl::Base64Escape({bytes.data(), bytes.size()})).append(1, '"');
}

}  // namespace sluice::cli
