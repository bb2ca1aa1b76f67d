#include "engine/remote/object_keys.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace sluice::engine {
namespace {

constexpr std::size_t kIdDigits = 16;
constexpr int kIdBase = 16;

// Takes a number and the character after it. Whoever calls it checks the whole key afterwards.
template <typename Number>
void take_key_part(std::string_view& text, Number& number, int base = kIdBase) {
  const char* const end = std::from_chars(text.begin(), text.end(), number, base).ptr;
  text.remove_prefix(std::min<std::size_t>(end - text.begin() + 1, text.size()));
}

}  // namespace

std::string hex_id(std::uint64_t id) {
  std::array<char, kIdDigits> digits{};
  char* const end = std::to_chars(digits.begin(), digits.end(), id, kIdBase).ptr;
  return std::string(digits.end() - end, '0').append(digits.begin(), end);
}

std::string stream_prefix(std::string_view folder, std::uint64_t stream_id) {
  return std::string(folder) + hex_id(stream_id) + '/';
}

std::optional<CatalogKey> CatalogKey::parse(std::string_view key) {
  if (!key.starts_with(kCatalogsFolder)) return std::nullopt;
  std::string_view rest = key.substr(kCatalogsFolder.size());
  CatalogKey parsed;
  for (auto* part : {&parsed.stream_id, &parsed.copy_id, &parsed.number, &parsed.token}) {
    take_key_part(rest, *part);
  }
  return parsed.text() == key ? std::optional(parsed) : std::nullopt;
}

std::string CatalogKey::text() const {
  return stream_prefix(kCatalogsFolder, stream_id) + hex_id(copy_id) + '.' + hex_id(number) + '.' +
         hex_id(token);
}

std::optional<SegmentKey> SegmentKey::parse(std::string_view key) {
  if (!key.starts_with(kSegmentsFolder)) return std::nullopt;
  std::string_view rest = key.substr(kSegmentsFolder.size());
  SegmentKey parsed;
  take_key_part(rest, parsed.stream_id);
  take_key_part(rest, parsed.copy_id);
  take_key_part(rest, parsed.partition, 10);
  const std::size_t name_bytes = std::min(rest.find('.'), rest.size());
  parsed.name = SegmentName::parse(rest.substr(0, name_bytes), "").value_or(SegmentName());
  rest.remove_prefix(std::min(name_bytes + 1, rest.size()));
  take_key_part(rest, parsed.token);
  return parsed.text() == key ? std::optional(parsed) : std::nullopt;
}

std::string SegmentKey::text() const {
  return stream_prefix(kSegmentsFolder, stream_id) + hex_id(copy_id) + '.' +
         std::to_string(partition) + '.' + name.file_name(".") + hex_id(token);
}

}  // namespace sluice::engine
