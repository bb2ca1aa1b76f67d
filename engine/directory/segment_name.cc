#include "engine/directory/segment_name.h"

#include <charconv>

namespace sluice::engine {
namespace {

constexpr std::size_t kBaseOffsetDigits = 20;
constexpr std::string_view kCutMark = "-cut";

// Takes a number and the character after it. Leaves `number` alone if there is none.
template <typename Number>
void take_name_part(std::string_view& text, Number& number) {
  const char* const end = std::from_chars(text.begin(), text.end(), number).ptr;
  text = end == text.end() ? std::string_view() : std::string_view(end + 1, text.end());
}

}  // namespace

std::optional<SegmentName> SegmentName::parse(std::string_view file, std::string_view suffix) {
  if (!file.ends_with(suffix)) return std::nullopt;
  SegmentName name;
  name.is_cut = file.contains(kCutMark);
  std::string_view rest = file;
  take_name_part(rest, name.base_offset);
  take_name_part(rest, name.revision);
  take_name_part(rest, name.end_offset);
  return name.file_name(suffix) == file ? std::optional(name) : std::nullopt;
}

std::string SegmentName::file_name(std::string_view suffix) const {
  std::string name = std::to_string(base_offset);
  name.insert(0, kBaseOffsetDigits - name.size(), '0');
  if (revision != 0) name += '-' + std::to_string(revision);
  if (end_offset != 0) name += '-' + std::to_string(end_offset);
  return name.append(is_cut ? kCutMark : "").append(suffix);
}

}  // namespace sluice::engine
