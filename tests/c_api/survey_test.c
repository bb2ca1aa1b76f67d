// Filters that skip by keys and promised tags, and what the index tells.
#include <stddef.h>
#include <stdio.h>

#include "tests/c_api/test.h"

enum { kEvents = 40, kBodyBytes = 17000 };

// A chunk for each, with a field "n" that is also a tag.
static void append_events(const sluice_stream* stream, bool promised) {
  static char body[kBodyBytes + 1];
  const sluice_bytes field = text("n");
  sluice_batch* batch = batch_of("");
  for (int n = 0; n < kEvents; ++n) {
    char tag_text[16];
    snprintf(tag_text, sizeof tag_text, "n:%d", n);
    snprintf(body, sizeof body, "{\"n\":%*d}", kBodyBytes - 6, n);
    const sluice_bytes tag = text(tag_text);
    OK(sluice_batch_add(batch,
                        SIZED(sluice_record, .body = text(body), .tags = &tag, .tag_count = 1,
                              .tagged_fields = &field, .tagged_field_count = promised)));
  }
  append_and_free(stream, batch);
}

TEST(keys_filter_readers_and_bind_consumers) {
  append_letters(test_stream, "abcab");
  const sluice_bytes keys[] = {text("c"), text("a")};
  sluice_reader_options options = {.struct_size = sizeof options, .keys = keys, .key_count = 2};
  CHECK_TEXT(read_letters(test_stream, &options), "aca");

  const sluice_consumer_options* joining =
      SIZED(sluice_consumer_options, .name = "by-key", .reading = &options);
  sluice_consumer* consumer = NULL;
  sluice_slice* slice = NULL;
  OK(sluice_consumer_join(test_stream, joining, &consumer));
  OK(sluice_consumer_next(consumer, 0, &slice));
  CHECK(slice->record_count == 3);
  OK(sluice_consumer_store(consumer, &slice->position));
  sluice_slice_free(slice);
  sluice_consumer_free(consumer);
  options.key_count = 1;
  FAILS(SLUICE_INVALID_ARGUMENT, "filter", sluice_consumer_join(test_stream, joining, &consumer));

  // A program of the first release has other data where the keys now are.
  options.struct_size = offsetof(sluice_reader_options, keys);
  CHECK_TEXT(read_letters(test_stream, &options), "abcab");
  sluice_reader* reader = NULL;
  FAILS(SLUICE_INVALID_ARGUMENT, "keys is NULL",
        sluice_reader_new(test_stream, SIZED(sluice_reader_options, .key_count = 1), &reader));
}

TEST(a_promise_of_tags_lets_a_condition_skip) {
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(test_engine, "as-written",
                          SIZED(sluice_stream_config, .flags = SLUICE_STREAM_NO_REGROUP), &stream));
  append_events(test_stream, true);
  append_events(stream, false);
  const sluice_reader_options* options =
      SIZED(sluice_reader_options, .where = "n = 7 AND n % 2 = 1");

  sluice_explanation* plan = NULL;
  OK(sluice_stream_explain(stream, options, &plan));
  CHECK(plan->chunks == kEvents && plan->chunks_to_read == kEvents);
  sluice_explanation_free(plan);
  sluice_stream_free(stream);

  OK(sluice_stream_explain(test_stream, options, &plan));
  CHECK(plan->chunks == kEvents && plan->chunks_to_read >= 1 && plan->chunks_to_read <= 3);
  CHECK(plan->partition_count == 1 && plan->partitions[0] == 0 && plan->part_count == 2);
  const sluice_explanation_part* parts = plan->parts;
  CHECK(same(parts[0].text, "n = 7") && parts[0].prunes_by_count == 1);
  CHECK_TEXT(parts[0].prunes_by[0], "tag");
  CHECK(parts[0].chunks_to_read == plan->chunks_to_read);
  CHECK(parts[1].prunes_by_count == 0 && parts[1].chunks_to_read == kEvents);
  sluice_explanation_free(plan);

  sluice_batch* batch = batch_of("");
  FAILS(SLUICE_INVALID_ARGUMENT, "tagged_fields is NULL",
        sluice_batch_add(batch, SIZED(sluice_record, .tagged_field_count = 1)));
  sluice_batch_free(batch);
}

TEST(an_explanation_is_for_the_whole_stream) {
  sluice_explanation* plan = NULL;
  OK(sluice_stream_explain(test_stream, NULL, &plan));
  CHECK(plan->part_count == 0 && plan->chunks == 0);
  sluice_explanation_free(plan);
  const uint32_t partition = 0;
  FAILS(SLUICE_INVALID_ARGUMENT, "whole stream",
        sluice_stream_explain(test_stream, SIZED(sluice_reader_options, .from = {SLUICE_FROM_LAST}),
                              &plan));
  FAILS(SLUICE_INVALID_ARGUMENT, "whole stream",
        sluice_stream_explain(
            test_stream,
            SIZED(sluice_reader_options, .partitions = &partition, .partition_count = 1), &plan));
  FAILS(SLUICE_INVALID_ARGUMENT, "stream is NULL", sluice_stream_explain(NULL, NULL, &plan));
  CHECK(plan == NULL);
  sluice_explanation_free(NULL);
}

TEST(a_survey_has_the_times_and_the_fields) {
  sluice_survey* survey = NULL;
  OK(sluice_stream_survey(test_stream, &survey));
  CHECK(survey->flags == 0 && survey->chunks == 0 && survey->field_count == 0);
  sluice_survey_free(survey);

  append_letters(test_stream, "cea");
  OK(sluice_stream_survey(test_stream, &survey));
  CHECK(survey->flags == SLUICE_SURVEY_HAS_TIMES);
  CHECK(survey->earliest_ns == 'a' && survey->latest_ns == 'e');
  sluice_survey_free(survey);

  append_events(test_stream, true);
  OK(sluice_stream_survey(test_stream, &survey));
  CHECK(survey->chunks > kEvents && survey->unsurveyed_chunks == 0 && survey->field_count == 2);
  CHECK(same(survey->fields[0].name, "") && survey->fields[0].values == 2);
  CHECK(same(survey->fields[1].name, "n") && survey->fields[1].values == kEvents);
  CHECK(survey->fields[1].share_read > 0 && survey->fields[1].share_read < 0.05);
  sluice_survey_free(survey);
  FAILS(SLUICE_INVALID_ARGUMENT, "is NULL", sluice_stream_survey(test_stream, NULL));
  sluice_survey_free(NULL);
}

TEST(the_regroup_delay_may_be_none_but_not_negative) {
  sluice_engine* engine = NULL;
  OK(sluice_engine_start(SIZED(sluice_engine_options, .regroup_delay_ms = SLUICE_NONE), &engine));
  sluice_engine_free(engine);
  FAILS(SLUICE_INVALID_ARGUMENT, "regroup_delay",
        sluice_engine_start(SIZED(sluice_engine_options, .regroup_delay_ms = -2), &engine));
}
