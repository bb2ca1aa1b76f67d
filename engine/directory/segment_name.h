#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice::engine {

// Names a segment's files: BASE, BASE-REVISION or BASE-REVISION-END, perhaps "-cut", then a suffix.
// A segment that replaces another has a higher revision, so a name never comes to stand for other
// bytes.
struct SegmentName {
  std::uint64_t base_offset = 0;
  std::uint32_t revision = 0;
  // Only of a rewritten segment: it replaces all that begin from its base up to here.
  std::uint64_t end_offset = 0;
  // A truncation made it. It replaces all of a lower revision from its base on, however far.
  bool is_cut = false;

  // Empty unless `file` is exactly what file_name would give.
  static std::optional<SegmentName> parse(std::string_view file, std::string_view suffix);
  std::string file_name(std::string_view suffix) const;

  friend auto operator<=>(const SegmentName&, const SegmentName&) = default;
};

}  // namespace sluice::engine
