#include "filter/expression/names.h"

#include <algorithm>
#include <array>

namespace sluice::filter::sql {
namespace {

constexpr Integer kDefaultAmqpPriority = 4;
constexpr auto kAmqpProperties = std::to_array<std::string_view>(
    {"message_id", "user_id", "to", "subject", "reply_to", "correlation_id", "content_type",
     "content_encoding", "absolute_expiry_time", "creation_time", "group_id", "group_sequence",
     "reply_to_group_id"});

}  // namespace

Name bind_name(const std::vector<std::string>& path, std::string_view spelling) {
  Name name{.path = path.front(), .spelling = std::string(spelling)};
  for (std::size_t i = 1; i < path.size(); ++i) name.path.append(".").append(path[i]);

  if (path.size() == 2 && !spelling.starts_with('[')) {
    const std::string_view section = path[0];
    const std::string& field = path[1];
    if (section == "a" || section == "application_properties") {
      name.section_header = field;
    } else if ((section == "p" || section == "properties") &&
               std::ranges::find(kAmqpProperties, field) != kAmqpProperties.end()) {
      name.section_header = "properties." + field;
    } else if ((section == "h" || section == "header") && field == "priority") {
      name.section_header = "header.priority";
      name.fallback = kDefaultAmqpPriority;
    }
  }
  return name;
}

std::size_t count_path_parts(std::string_view path) {
  return 1 + std::ranges::count(path, '.') + std::ranges::count(path, '[');
}

}  // namespace sluice::filter::sql
