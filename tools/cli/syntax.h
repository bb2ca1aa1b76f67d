// The kinds of value that flags of several commands take.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/quantities.h"
#include "sluice/reader.h"

namespace sluice::cli {

// A kind of value that a flag takes.
template <typename T>
struct Syntax {
  const char* placeholder;  // Stands for the value in the help.
  const char* expectation;  // Completes "--flag takes ...", when a value is refused.
  std::optional<T> (*parse)(std::string_view text);
};

constexpr Syntax<std::string> text_syntax(const char* placeholder) {
  return {placeholder, "a value that is not empty", [](std::string_view text) {
            return text.empty() ? std::nullopt : std::optional<std::string>(text);
          }};
}

// May be empty.
constexpr Syntax<std::string> any_text_syntax(const char* placeholder) {
  return {placeholder, "text",
          [](std::string_view text) { return std::optional<std::string>(text); }};
}

template <typename T>
std::optional<T> choose(std::string_view text,
                        std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [name, value] : choices) {
    if (text == name) return value;
  }
  return std::nullopt;
}

std::optional<std::uint32_t> parse_partition(std::string_view text);
std::optional<From> parse_from(std::string_view text);
// Set apart by commas, with any spaces around them.
std::optional<std::vector<std::string>> parse_name_list(std::string_view text);

inline constexpr Syntax<std::vector<std::string>> kNameList{
    "A,B,...", "names with commas between them", parse_name_list};
inline constexpr auto kField = text_syntax("FIELD");
inline constexpr Syntax<std::uint64_t> kCount{"N", "a whole number", parse_count};
inline constexpr Syntax<std::uint64_t> kOffset{"OFFSET", "a whole number", parse_count};
inline constexpr Syntax<std::uint32_t> kPartition{"N", "a whole number up to 65536",
                                                  parse_partition};
inline constexpr Syntax<std::uint64_t> kSize{"SIZE", "a size such as 500MB or 2GiB",
                                             parse_size_bytes};
inline constexpr Syntax<std::chrono::nanoseconds> kDuration{
    "DURATION", "a duration such as 90s, 12h or 7d", parse_duration};
inline constexpr Syntax<From> kFrom{"first|last|next|OFFSET",
                                    "first, last, next or an offset (for a time, use --since)",
                                    parse_from};

}  // namespace sluice::cli
