#include "engine/c/handles.h"

namespace sluice::c {
namespace {

static_assert(limits::kMaxTaggedFields == 32, "sluice/c.h states it");

struct OwnedSurvey : sluice_survey {
  explicit OwnedSurvey(Survey the_survey) : sluice_survey(), survey(std::move(the_survey)) {
    for (const Survey::Field& field : survey.fields) {
      items.push_back({bytes_of(field.name), field.values, field.share_read});
    }
    if (survey.earliest && survey.latest) {
      flags = SLUICE_SURVEY_HAS_TIMES;
      earliest_ns = survey.earliest->time_since_epoch().count();
      latest_ns = survey.latest->time_since_epoch().count();
    }
    chunks = survey.chunks;
    unsurveyed_chunks = survey.unsurveyed_chunks;
    fields = items.data();
    field_count = items.size();
  }
  const Survey survey;
  std::vector<sluice_survey_field> items;
};

struct OwnedExplanation : sluice_explanation {
  explicit OwnedExplanation(Explanation the_explanation)
      : sluice_explanation(), explanation(std::move(the_explanation)) {
    means.reserve(explanation.parts.size());
    for (const Explanation::Part& part : explanation.parts) {
      const auto& names = means.emplace_back(pointers_to(part.prunes_by));
      items.push_back({bytes_of(part.text), names.data(), names.size(), part.chunks_to_read});
    }
    parts = items.data();
    part_count = items.size();
    partitions = explanation.partitions.data();
    partition_count = explanation.partitions.size();
    chunks = explanation.chunks;
    chunks_to_read = explanation.chunks_to_read;
  }
  const Explanation explanation;
  std::vector<std::vector<const char*>> means;
  std::vector<sluice_explanation_part> items;
};

Filter filter_to_explain(const sluice_reader_options* given) {
  ReaderOptions options = from_c(given);
  if (has_range_or_order(given) || !options.partitions.empty()) {
    refuse("an explanation", "is for the whole stream; give only the filter");
  }
  return std::move(options.filter);
}

}  // namespace

extern "C" {

sluice_error* sluice_stream_survey(const sluice_stream* stream, sluice_survey** survey) {
  return guarded_new(
      survey, [&] { return std::make_unique<OwnedSurvey>(value_of(stream_of(stream).survey())); });
}

void sluice_survey_free(sluice_survey* survey) { delete static_cast<OwnedSurvey*>(survey); }

sluice_error* sluice_stream_explain(const sluice_stream* stream,
                                    const sluice_reader_options* options,
                                    sluice_explanation** explanation) {
  return guarded_new(explanation, [&] {
    return std::make_unique<OwnedExplanation>(
        value_of(stream_of(stream).explain(filter_to_explain(options))));
  });
}

void sluice_explanation_free(sluice_explanation* explanation) {
  delete static_cast<OwnedExplanation*>(explanation);
}

}  // extern "C"
}  // namespace sluice::c
