#include "filter/expression/surrogates.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace sluice::filter::sql {
namespace {

constexpr std::string_view kReplacement = "\\ufffd";
constexpr std::uint16_t kHighHalves = 0xD800;
constexpr std::uint16_t kLowHalves = 0xDC00;

// The block of 1,024 code units in which a leading \uXXXX lies, or 0 if there is none.
unsigned escaped_block(std::string_view text) noexcept {
  std::uint16_t unit = 0;
  if (text.size() >= kReplacement.size() && text.starts_with("\\u"))
    std::from_chars(text.begin() + 2, text.begin() + kReplacement.size(), unit, 16);
  return unit & 0xFC00U;
}

}  // namespace

void replace_lone_surrogates(std::span<char> json) noexcept {
  const std::string_view text(json.data(), json.size());
  for (std::size_t at = text.find('\\'); at < text.size(); at = text.find('\\', at + 2)) {
    const unsigned block = escaped_block(text.substr(at));
    if (block == kHighHalves &&
        escaped_block(text.substr(at + kReplacement.size())) == kLowHalves) {
      at += kReplacement.size();
    } else if (block == kHighHalves || block == kLowHalves) {
      std::ranges::copy(kReplacement, &json[at]);
    }
  }
}

}  // namespace sluice::filter::sql
