// The keys of an archive's objects. Each has a random token, so none is ever written twice.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/directory/segment_name.h"

namespace sluice::engine {

inline constexpr std::string_view kCatalogsFolder = "copies/";
inline constexpr std::string_view kSegmentsFolder = "segments/";

// As keys and messages have an id: 16 digits.
std::string hex_id(std::uint64_t id);

// The keys in `folder` that are of one stream.
std::string stream_prefix(std::string_view folder, std::uint64_t stream_id);

struct CatalogKey {
  // Empty unless `key` is exactly what text() would give.
  static std::optional<CatalogKey> parse(std::string_view key);
  std::string text() const;

  std::uint64_t stream_id = 0;
  std::uint64_t copy_id = 0;
  std::uint64_t number = 0;  // A copy's highest is the one that counts.
  std::uint64_t token = 0;

  friend bool operator==(const CatalogKey&, const CatalogKey&) = default;
};

struct SegmentKey {
  static std::optional<SegmentKey> parse(std::string_view key);
  std::string text() const;

  std::uint64_t stream_id = 0;
  std::uint64_t copy_id = 0;  // That uploaded it.
  std::uint64_t token = 0;
  std::uint32_t partition = 0;
  SegmentName name;
};

}  // namespace sluice::engine
