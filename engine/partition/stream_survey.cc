#include "engine/partition/stream_survey.h"

#include <algorithm>
#include <memory>

namespace sluice::engine {
namespace {

void widen_times(SegmentSurvey& survey, std::int64_t min_time_ns, std::int64_t max_time_ns) {
  survey.min_time_ns = std::min(survey.min_time_ns, min_time_ns);
  survey.max_time_ns = std::max(survey.max_time_ns, max_time_ns);
}

void add_to_survey(SegmentSurvey& total, const SegmentSurvey& more) {
  widen_times(total, more.min_time_ns, more.max_time_ns);
  total.chunks += more.chunks;
  total.unsurveyed_chunks += more.unsurveyed_chunks;
  total.census.merge(more.census);
}

Result<> survey_times(OpenSegment& segment, std::uint64_t from_offset, SegmentSurvey& survey) {
  const auto needs_entries = [&](const index::SegmentIndex::Found& page) {
    survey.chunks += page.summary.chunk_count;
    if (page.summary.has_old_entries()) survey.unsurveyed_chunks += page.summary.chunk_count;
    const bool whole = page.start.offset >= from_offset && !page.summary.has_loss();
    if (whole) widen_times(survey, page.summary.min_time_ns, page.summary.max_time_ns);
    return !whole;
  };
  const auto add_run = [&](const index::RunEntry& run, std::span<const index::ChunkEntry> chunks) {
    for (const index::ChunkEntry& chunk : chunks) {
      if (!chunk.lost() && run.first_offset + chunk.last_delta >= from_offset) {
        widen_times(survey, chunk.min_time_ns, chunk.max_time_ns);
      }
    }
    return Result<>();
  };
  return segment.for_each_run(from_offset, segment.index()->end().offset, needs_entries, add_run);
}

Result<SegmentSurvey> survey_segment(Segment& segment, std::uint64_t from_offset) {
  const auto open = SLUICE_TRY(segment.open());
  SegmentSurvey survey;
  SLUICE_TRY(survey_times(*open, from_offset, survey));
  const auto [pages, recent] = open->index()->stored_pages_and_recent_census();
  if (open->index()->end().offset > from_offset) survey.census = recent;
  const auto file = SLUICE_TRY(open->index_file());
  for (const auto& stored : pages) {
    if (stored->summary.end.offset <= from_offset) continue;
    index::Page page;
    if (!file || !SLUICE_TRY(stored->read_census(*file, page.census()))) {
      segment.report_bad_index();
      SLUICE_TRY(open->rebuild_page({stored->start, stored->summary, stored}, page));
    }
    survey.census.merge(page.census());
  }
  return survey;
}

Result<SegmentSurvey> survey_partition(const Snapshot& snapshot) {
  SegmentSurvey total;
  const std::uint64_t first_offset = snapshot.state.first_offset;
  for (const auto& segment : snapshot.segments) {
    const bool whole = segment->base_offset() >= first_offset;
    auto survey = whole ? segment->known_survey() : nullptr;
    if (!survey) {
      survey = std::make_shared<const SegmentSurvey>(
          SLUICE_TRY(survey_segment(*segment, std::max(first_offset, segment->base_offset()))));
      if (whole && segment != snapshot.segments.all().back()) segment->remember_survey(survey);
    }
    add_to_survey(total, *survey);
  }
  return total;
}

}  // namespace

Result<Survey> survey_stream(const StreamLog& log) {
  SegmentSurvey total;
  for (const auto& partition : log.partitions()) {
    add_to_survey(total, SLUICE_TRY(partition->with_snapshot(survey_partition)));
  }
  Survey survey{.chunks = total.chunks, .unsurveyed_chunks = total.unsurveyed_chunks};
  if (total.min_time_ns <= total.max_time_ns) {
    survey.earliest = Time(std::chrono::nanoseconds(total.min_time_ns));
    survey.latest = Time(std::chrono::nanoseconds(total.max_time_ns));
  }
  const auto surveyed_chunks = static_cast<double>(total.chunks - total.unsurveyed_chunks);
  for (const index::Census::Field& field : total.census.fields()) {
    const std::uint64_t values = field.estimate_values();
    const double pairs = std::max(1.0, static_cast<double>(values) * surveyed_chunks);
    survey.fields.push_back(
        {field.name, values, std::min(1.0, static_cast<double>(field.sightings) / pairs)});
  }
  return survey;
}

}  // namespace sluice::engine
