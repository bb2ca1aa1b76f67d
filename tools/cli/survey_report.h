// How `info` and `tags` show a stream's Survey.
#pragma once

#include <optional>
#include <string>

#include "sluice/survey.h"

namespace sluice::cli {

// Empty if there are no fields.
std::string tag_fields_table(const Survey& survey);
// An array.
std::string tag_fields_json(const Survey& survey);

// These two take nothing for a survey that failed.
std::string time_span_text(const std::optional<Survey>& survey);
// Members of an object.
std::string survey_json_members(const std::optional<Survey>& survey);

void warn_of_unsurveyed_chunks(const Survey& survey);
// Of each field whose values are in nearly every chunk.
void warn_of_common_tags(const Survey& survey);

}  // namespace sluice::cli
