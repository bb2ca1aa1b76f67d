#pragma once

#include <expected>
#include <string>
#include <string_view>

namespace sluice::filter::sql {

// The pattern of a LIKE: % is any run of characters, and _ is one.
class LikePattern {
 public:
  // `escape` is one character, or empty. A failure says what was expected.
  static std::expected<LikePattern, std::string_view> compile(std::string_view pattern,
                                                              std::string_view escape);

  // Takes at worst the text's length times the pattern's.
  bool matches(std::string_view text) const noexcept;

 private:
  // Literal bytes, with control characters (which no pattern may hold) for the wildcards.
  std::string steps_;
};

}  // namespace sluice::filter::sql
