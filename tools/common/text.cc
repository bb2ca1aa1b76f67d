#include "common/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace sluice::cli {
namespace {

struct Character {
  std::uint32_t code_point;
  std::size_t size_bytes;
};

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// The character that `bytes`, which is not empty, begins with, if that is well-formed UTF-8.
std::optional<Character> decode_utf8(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return Character{lead, 1};
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > bytes.size()) return std::nullopt;
  std::uint32_t code_point = lead & (0x7FU >> size);
  for (const char byte : bytes.substr(1, size - 1)) {
    if (!is_continuation(byte)) return std::nullopt;
    code_point = code_point << 6 | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  constexpr std::array<std::uint32_t, 5> kLowestBySize{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
  if (code_point < kLowestBySize[size] || code_point > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code_point, size};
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
  for (int step = 0; step < 3 && is_continuation(bytes[shown_bytes]); ++step) --shown_bytes;
  return fmt::format("'{}...'", bytes.substr(0, shown_bytes));
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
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

void append_json_base64(std::string& out, std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  out += '"';
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < 3; ++i) {
      bits = bits << 8 | (i < group.size() ? static_cast<unsigned char>(group[i]) : 0U);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      out += i <= group.size() ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
    }
  }
  out += '"';
}

}  // namespace sluice::cli
