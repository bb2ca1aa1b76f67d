#include "engine/s3/text.h"

#include <curl/curl.h>
#include <openssl/asn1.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>
#include <new>
#include <vector>

namespace sluice::s3 {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

constexpr std::size_t kMaxQuotedBytes = 200;
// A shorter piece of a secret gives little away, and may be a common word.
constexpr std::size_t kTellingBytes = 12;

// The bytes in the printable character that `text` starts with, or 0 if it starts with none.
std::size_t printable_bytes(std::string_view text) {
  unsigned long character = 0;
  const int length = UTF8_getc(reinterpret_cast<const unsigned char*>(text.data()),
                               static_cast<int>(std::min<std::size_t>(text.size(), 4)), &character);
  const bool is_control = character < 0x20 || (character >= 0x7f && character < 0xa0);
  return length <= 0 || is_control || character > 0x10ffff ? 0 : static_cast<std::size_t>(length);
}

}  // namespace

std::string url_encoded(std::string_view text) {
  if (text.empty()) return {};  // To libcurl, a length of 0 means a C string.
  const CurlText encoded(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())),
                         curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string url_encoded_path(std::string_view path) {
  std::string encoded;
  for (std::size_t slash = 0; (slash = path.find('/')) != std::string_view::npos;) {
    encoded += url_encoded(path.substr(0, slash)) + '/';
    path.remove_prefix(slash + 1);
  }
  return encoded + url_encoded(path);
}

std::string url_decoded(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  int size_bytes = 0;
  const CurlText decoded(curl_easy_unescape(nullptr, spaced.c_str(), 0, &size_bytes), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<std::size_t>(size_bytes)};
}

std::optional<std::uint64_t> whole_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string lower_cased(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

bool is_alphanumeric_or(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text, [&](char one) {
    return (one >= 'a' && one <= 'z') || (one >= 'A' && one <= 'Z') || (one >= '0' && one <= '9') ||
           others.contains(one);
  });
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = printable_bytes(text);
    if (length > 0) {
      safe += text.substr(0, length);
    } else {
      std::array<char, 5> escape{};
      std::snprintf(escape.data(), escape.size(), "\\x%02x", static_cast<unsigned char>(text[0]));
      safe += escape.data();
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string quotable(std::string_view text, const Credentials& credentials) {
  text = trimmed(text);
  std::vector<bool> hidden(std::min(text.size(), kMaxQuotedBytes));
  for (const std::string* secret :
       {&credentials.access_key_id, &credentials.secret_access_key, &credentials.session_token}) {
    for (const std::string& form : {*secret, url_encoded(*secret)}) {
      const std::size_t piece_bytes = std::min(form.size(), kTellingBytes);
      for (std::size_t at = 0; at < hidden.size() && at + piece_bytes <= text.size(); ++at) {
        if (!form.contains(text.substr(at, piece_bytes))) continue;
        std::fill_n(hidden.begin() + static_cast<std::ptrdiff_t>(at),
                    std::min(piece_bytes, hidden.size() - at), true);
      }
    }
  }
  std::string shown;
  for (std::size_t at = 0; at < hidden.size(); ++at) {
    if (!hidden[at]) {
      shown += text[at];
    } else if (at == 0 || !hidden[at - 1]) {
      shown += "[hidden]";
    }
  }
  return printable(shown) + (text.size() > hidden.size() ? "..." : "");
}

}  // namespace sluice::s3
