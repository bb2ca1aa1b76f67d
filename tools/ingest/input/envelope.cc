#include "ingest/input/envelope.h"

#include <fmt/core.h>

#include "common/text.h"
#include "ingest/input/time_parser.h"

namespace sluice::cli {
namespace {

using Type = JsonValue::Type;

// Two or more words. Each begins with a letter, which digits and underscores may follow.
bool is_dotted_lower_case(std::string_view text) {
  bool at_word_start = true;
  for (const char c : text) {
    const bool letter = c >= 'a' && c <= 'z';
    const bool may_follow = c == '.' || c == '_' || (c >= '0' && c <= '9');
    if (!letter && (at_word_start || !may_follow)) return false;
    at_word_start = c == '.';
  }
  return !at_word_start && text.contains('.');
}

std::string violation(std::string_view field, std::string_view rule, const JsonValue& value) {
  return fmt::format(
      "{} must be {}, but is {}", field, rule,
      value.type == Type::kString ? excerpt(value.text) : std::string(describe(value.type)));
}

}  // namespace

void check_envelope(JsonParser& parser, std::vector<std::string>& violations) {
  if (const JsonValue id = parser.find("event_id"); id.type != Type::kString || id.text.empty()) {
    violations.push_back(violation("event_id", "a non-empty string", id));
  }
  if (const JsonValue type = parser.find(kEnvelopeTypeField);
      type.type != Type::kString || !is_dotted_lower_case(type.text)) {
    violations.push_back(violation(kEnvelopeTypeField,
                                   "lower-case words joined by dots, such as case.opened", type));
  }
  if (const JsonValue time = parser.find(kEnvelopeTimeField);
      time.type != Type::kString || !is_iso_8601_time(time.text)) {
    violations.push_back(
        violation(kEnvelopeTimeField, "an ISO 8601 time, such as 2026-11-07T08:30:00Z", time));
  }
  if (const JsonValue data = parser.find("data"); data.type != Type::kObject) {
    violations.push_back(violation("data", "an object", data));
  }
}

}  // namespace sluice::cli
