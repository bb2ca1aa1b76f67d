// Part of sluice/c.h, which has the rules: what a stream's index can tell.
#pragma once

#include "reader.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Surveys and explanations, which read no record. Any number of callers at once. -------------

// The tags that begin with "name:". Those with no colon make the field with an empty name.
typedef struct sluice_survey_field {
  sluice_bytes name;
  uint64_t values;    // Exact below 256, and otherwise within about 6%.
  double share_read;  // Of the chunks, what a read of one value takes on average: from 0 to 1.
} sluice_survey_field;

enum { SLUICE_SURVEY_HAS_TIMES = 1 };  // There are records.

// It may count trimmed records that share a segment with others.
typedef struct sluice_survey {
  uint32_t flags;       // SLUICE_SURVEY_*
  int64_t earliest_ns;  // Of the records' times.
  int64_t latest_ns;
  uint64_t chunks;
  // Of `chunks`, those that release 0.1 indexed. `fields` leaves them out until they are rewritten.
  uint64_t unsurveyed_chunks;
  const sluice_survey_field* fields;  // The first 32 by name.
  size_t field_count;
} sluice_survey;

// Of what is confirmed now. The first call reads a little of each segment's index.
sluice_error* sluice_stream_survey(const sluice_stream* stream, sluice_survey** survey);
void sluice_survey_free(sluice_survey* survey);

// One field of the filter, or one of the conditions that AND joins in `where`.
typedef struct sluice_explanation_part {
  sluice_bytes text;
  // What the index skips chunks by: any of "tag", "key", "offset", "time" and "header range". With
  // none, the part only filters the records that are read.
  const char* const* prunes_by;
  size_t prunes_by_count;
  uint64_t chunks_to_read;  // If this part were the whole filter.
} sluice_explanation_part;

typedef struct sluice_explanation {
  const sluice_explanation_part* parts;
  size_t part_count;
  const uint32_t* partitions;  // Those that may hold a match.
  size_t partition_count;
  uint64_t chunks;  // In all partitions.
  uint64_t chunks_to_read;
} sluice_explanation;

// How much a reader with this filter would read, and why. It is for the whole stream, so it refuses
// `from`, `partitions` and `resume`.
sluice_error* sluice_stream_explain(const sluice_stream* stream,
                                    const sluice_reader_options* options,
                                    sluice_explanation** explanation);
void sluice_explanation_free(sluice_explanation* explanation);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
