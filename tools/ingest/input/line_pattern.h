#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/outcome.h"
#include "ingest/input/field_extractor.h"

namespace re2 {
class RE2;
}

namespace sluice::cli {

// A regular expression whose named groups are the fields of a line. Copies share it.
class LinePattern {
 public:
  [[nodiscard]] static Outcome<LinePattern> compile(const std::string& text);

  std::vector<std::string> group_names() const;

 private:
  friend class LineMatcher;
  LinePattern() = default;
  const re2::RE2& for_line(std::string_view line) const;

  std::shared_ptr<const re2::RE2> compiled_;
  std::shared_ptr<const re2::RE2> for_bytes_;  // To the other, . is no byte that is not UTF-8.
};

class LineMatcher {
 public:
  LineMatcher(LinePattern pattern, std::span<const FieldExtractor::Field> fields);
  LineMatcher(const LineMatcher&) = delete;
  LineMatcher& operator=(const LineMatcher&) = delete;
  ~LineMatcher();

  bool matches(std::string_view line) const;
  // As matches(), and sets values(). They are all missing if it does not match.
  bool take(std::string_view line);
  // One for each field, pointing into the line. They are text, but for a header that is a number.
  std::span<const JsonValue> values() const { return values_; }

 private:
  struct Captures;  // Keeps RE2's header out of other files.

  LinePattern pattern_;
  std::unique_ptr<Captures> captures_;
  std::vector<JsonValue> values_;
};

}  // namespace sluice::cli
