// The step of a field's path that enters an array, as in items[0].sku.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sluice::io {

struct ElementStep {
  std::uint32_t index = 0;
  std::size_t size_bytes = 0;  // With its brackets.
};

// The one that `text` begins with. An index has one spelling, so that paths compare as text.
inline std::optional<ElementStep> element_step(std::string_view text) noexcept {
  if (!text.starts_with('[')) return std::nullopt;
  ElementStep step;
  const auto [end, error] = std::from_chars(text.begin() + 1, text.end(), step.index);
  if (error != std::errc() || end == text.end() || *end != ']') return std::nullopt;
  step.size_bytes = end + 1 - text.begin();
  if (text[1] == '0' && step.size_bytes > 3) return std::nullopt;
  return step;
}

}  // namespace sluice::io
