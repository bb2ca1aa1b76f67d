#include "cli/survey_report.h"

#include <fmt/core.h>

#include <cstdint>
#include <vector>

#include "common/console.h"
#include "common/table.h"
#include "common/text.h"
#include "common/time_text.h"

namespace sluice::cli {
namespace {

// Survey::Field::values is an estimate from here on.
constexpr std::uint64_t kFirstEstimatedValues = 256;

bool is_too_common(const Survey& survey, const Survey::Field& field) {
  constexpr std::uint64_t kMinChunks = 16;  // Fewer cost next to nothing to read in full.
  constexpr double kMaxShare = 0.9;
  return survey.chunks >= survey.unsurveyed_chunks + kMinChunks && field.share_read > kMaxShare;
}

std::string as_percent(double share) {
  return fmt::format("{:.{}f}%", 100 * share, share < 0.0995 ? 1 : 0);
}

std::string time_or_null(const std::optional<Time>& time) {
  return time ? json_string(format_time(*time)) : "null";
}

}  // namespace

std::string tag_fields_table(const Survey& survey) {
  if (survey.fields.empty()) return {};
  std::vector<std::vector<std::string>> rows{{"tag field", "values", "chunks read for one"}};
  for (const Survey::Field& field : survey.fields) {
    rows.push_back(
        {field.name.empty() ? "''" : field.name,
         fmt::format("{}{}", field.values < kFirstEstimatedValues ? "" : "about ", field.values),
         as_percent(field.share_read)});
  }
  return format_table(std::move(rows));
}

std::string tag_fields_json(const Survey& survey) {
  std::vector<std::string> objects;
  objects.reserve(survey.fields.size());
  for (const Survey::Field& field : survey.fields) {
    objects.push_back(fmt::format(
        R"({{"field":{},"values":{},"share_read":{:.6f},"too_common":{}}})",
        json_string(field.name), field.values, field.share_read, is_too_common(survey, field)));
  }
  return fmt::format("[{}]", join(objects, ","));
}

std::string time_span_text(const std::optional<Survey>& survey) {
  if (!survey) return "unknown";
  if (!survey->earliest || !survey->latest) return "none";
  return fmt::format("{} to {}", format_time(*survey->earliest), format_time(*survey->latest));
}

std::string survey_json_members(const std::optional<Survey>& survey) {
  if (!survey) {
    return R"("earliest_time":null,"latest_time":null,"chunks":null,"unsurveyed_chunks":null,)"
           R"("tags":null)";
  }
  return fmt::format(
      R"("earliest_time":{},"latest_time":{},"chunks":{},"unsurveyed_chunks":{},"tags":{})",
      time_or_null(survey->earliest), time_or_null(survey->latest), survey->chunks,
      survey->unsurveyed_chunks, tag_fields_json(*survey));
}

void warn_of_unsurveyed_chunks(const Survey& survey) {
  if (survey.unsurveyed_chunks == 0) return;
  warn(fmt::format(
      "the figures for tags leave out {} of {}, which Sluice 0.1 indexed; run sluice compact",
      counted(survey.unsurveyed_chunks, "chunk"), survey.chunks));
}

void warn_of_common_tags(const Survey& survey) {
  for (const Survey::Field& field : survey.fields) {
    if (!is_too_common(survey, field)) continue;
    warn(fmt::format("a filter by {} reads {} of the chunks, so it saves next to nothing; {}",
                     field.name.empty() ? "a tag with no field" : "the tag " + excerpt(field.name),
                     as_percent(field.share_read),
                     field.values == 1 ? "it has only one value"
                                       : "sluice compact may help, or else make it the first tag"));
  }
}

}  // namespace sluice::cli
