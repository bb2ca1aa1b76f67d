#include "filter/expression/tagging.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace sluice::filter {
namespace {

bool has_tag_for(std::string_view field, const sql::Value& value,
                 std::span<const std::string_view> tags) {
  const std::optional<std::string> tag = sql::tag_for(field, value);
  return !tag || std::ranges::find(tags, *tag) != tags.end();
}

std::vector<sql::Name> names_of(const FieldSet& fields) {
  std::vector<sql::Name> names;
  for (const std::string& field : fields.names()) names.push_back({.path = field});
  return names;
}

}  // namespace

std::optional<std::string> sql::tag_for(std::string_view field, const Value& value) {
  const auto tag = [&](std::string_view text) {
    return std::string(field).append(":").append(text);
  };
  if (const auto* text = std::get_if<std::string_view>(&value)) return tag(*text);
  if (const auto* binary = std::get_if<Binary>(&value)) return tag(binary->bytes);
  if (const auto* flag = std::get_if<bool>(&value)) return tag(*flag ? "true" : "false");
  const std::optional<double> number = as_double(value);
  if (!number || std::abs(*number) >= 0x1p53 || *number != std::trunc(*number)) return std::nullopt;
  return tag(std::to_string(static_cast<std::int64_t>(*number)));
}

bool is_header_tagged(std::string_view field, const HeaderValue& header,
                      std::span<const std::string_view> tags) {
  return !sql::may_defer_to_body(header) && has_tag_for(field, sql::from_header(header), tags);
}

TaggingAudit::TaggingAudit(const FieldSet& candidates)
    : tagged_(candidates), names_(names_of(candidates)), body_(names_) {}

void TaggingAudit::check(const Record& record) {
  if (tagged_.empty()) return;
  const std::string_view body = record.body();
  // An expression with fewer names may stop before the fault, and find a field.
  const bool is_in_doubt =
      body_.read(body) != sql::BodyFields::Status::kRead &&
      body.substr(std::min(body.find_first_not_of(" \t\r\n"), body.size())).starts_with('{');
  const std::span<const std::string_view> tags = record.tags();
  tagged_.keep_if([&](std::string_view field) {
    if (const auto header = record.header(field)) return is_header_tagged(field, *header, tags);
    const std::size_t number =
        std::ranges::lower_bound(names_, field, std::less(), &sql::Name::path) - names_.begin();
    const sql::Value* value = body_.find(number);
    return !is_in_doubt && (value == nullptr || has_tag_for(field, *value, tags));
  });
}

}  // namespace sluice::filter
