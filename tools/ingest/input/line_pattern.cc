#include "ingest/input/line_pattern.h"

#include <re2/re2.h>

#include <algorithm>

#include "ingest/input/csv_cells.h"

namespace sluice::cli {

Outcome<LinePattern> LinePattern::compile(const std::string& text) {
  auto compiled = std::make_shared<const RE2>(text, RE2::Quiet);
  if (compiled->ok()) {
    if (compiled->NamedCapturingGroups().size() == compiled->CapturingGroupNames().size()) {
      RE2::Options bytewise(RE2::Latin1);
      bytewise.set_log_errors(false);
      LinePattern pattern;
      pattern.compiled_ = std::move(compiled);
      pattern.for_bytes_ = std::make_shared<const RE2>(text, bytewise);
      return pattern;
    }
    return wrong_call("--pattern has two groups with one name; name each once");
  }
  return wrong_call(
      "--pattern: {}; it takes RE2's syntax, where a named group is (?P<name>...) and nothing "
      "looks "
      "ahead or behind",
      compiled->error());
}

const RE2& LinePattern::for_line(std::string_view line) const {
  return is_utf8(line) || !for_bytes_->ok() ? *compiled_ : *for_bytes_;
}

std::vector<std::string> LinePattern::group_names() const {
  std::vector<std::string> names;
  for (const auto& [number, name] : compiled_->CapturingGroupNames()) names.push_back(name);
  return names;
}

struct LineMatcher::Captures {
  struct Wanted {
    std::optional<std::size_t> group;
    bool may_be_number = false;
  };
  std::vector<Wanted> wanted;
  std::vector<re2::StringPiece> groups;
};

LineMatcher::LineMatcher(LinePattern pattern, std::span<const FieldExtractor::Field> fields)
    : pattern_(std::move(pattern)),
      captures_(std::make_unique<Captures>()),
      values_(fields.size()) {
  const auto& numbers = pattern_.compiled_->NamedCapturingGroups();
  for (const FieldExtractor::Field& field : fields) {
    Captures::Wanted& wanted = captures_->wanted.emplace_back();
    const auto group = numbers.find(field.path);
    if (group == numbers.end()) continue;
    wanted = {group->second, field.role == FieldExtractor::Field::Role::kHeader};
    captures_->groups.resize(std::max(captures_->groups.size(), *wanted.group + 1));
  }
}

LineMatcher::~LineMatcher() = default;

bool LineMatcher::matches(std::string_view line) const {
  return RE2::PartialMatch({line.data(), line.size()}, pattern_.for_line(line));
}

bool LineMatcher::take(std::string_view line) {
  std::vector<re2::StringPiece>& groups = captures_->groups;
  const bool matched =
      pattern_.for_line(line).Match({line.data(), line.size()}, 0, line.size(), RE2::UNANCHORED,
                                    groups.data(), static_cast<int>(groups.size()));
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const auto [group, may_be_number] = captures_->wanted[i];
    values_[i] = {};
    if (!matched || !group || groups[*group].empty()) continue;
    const std::string_view text(groups[*group].data(), groups[*group].size());
    values_[i] = may_be_number && is_plain_number(text) ? JsonValue::of_number(text)
                                                        : JsonValue{JsonValue::Type::kString, text};
  }
  return matched;
}

}  // namespace sluice::cli
