// What retention and compaction are about to remove, and have removed.
#include <unistd.h>

#include "tests/c_api/test.h"

static const int64_t second_ns = 1000000000;

TEST(a_limit_can_be_tried_before_it_is_set) {
  append_letters(test_stream, "abc");
  usleep(1100000);
  uint64_t records = 7;
  OK(sluice_stream_would_remove(
      test_stream, SIZED(sluice_stream_config, .max_age_ns = 3600 * second_ns), &records));
  CHECK(records == 0);
  const sluice_stream_config* tight = SIZED(sluice_stream_config, .max_age_ns = second_ns);
  OK(sluice_stream_would_remove(test_stream, tight, &records));
  CHECK(records == 3);
  CHECK_TEXT(read_letters(test_stream, NULL), "abc");
  FAILS(SLUICE_INVALID_ARGUMENT, "config", sluice_stream_would_remove(test_stream, NULL, &records));
  FAILS(SLUICE_INVALID_ARGUMENT, "records", sluice_stream_would_remove(test_stream, tight, NULL));
}

TEST(a_stream_opened_to_correct_its_limit_loses_nothing_to_the_wrong_one) {
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(test_engine, "mistyped",
                          SIZED(sluice_stream_config, .max_age_ns = 5 * second_ns), &stream));
  append_letters(stream, "abc");
  sluice_stream_free(stream);
  usleep(5100000);

  OK(sluice_stream_open(test_engine, "mistyped", SLUICE_OPEN_HOLD_UPKEEP, &stream));
  usleep(500000);
  OK(sluice_stream_alter(stream, SIZED(sluice_stream_config, .max_age_ns = 3600 * second_ns)));
  CHECK_TEXT(read_letters(stream, NULL), "abc");
  sluice_stream_free(stream);
}

TEST(a_reader_behind_a_dropped_tombstone_is_told) {
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(test_engine, "compacted",
                          SIZED(sluice_stream_config, .flags = SLUICE_STREAM_COMPACT,
                                .tombstone_grace_ns = SLUICE_NONE),
                          &stream));
  append_letters(stream, "ab");
  sluice_reader* reader = NULL;
  OK(sluice_reader_new(stream, NULL, &reader));
  CHECK_TEXT(drain(reader), "ab");

  sluice_batch* batch = batch_of("");
  OK(sluice_batch_add(batch,
                      SIZED(sluice_record, .key = text("a"), .flags = SLUICE_RECORD_TOMBSTONE)));
  sluice_producer* producer = NULL;
  OK(sluice_producer_new(stream, NULL, &producer));
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));
  append_letters(stream, "c");
  OK(sluice_stream_compact(stream, NULL));
  OK(sluice_stream_compact(stream, NULL));

  sluice_slice* slice = NULL;
  OK(sluice_reader_next(reader, 0, &slice));
  CHECK(slice->kind == SLUICE_SLICE_DELETIONS_MISSED && slice->record_count == 0);
  CHECK(slice->loss.first_offset <= 2 && slice->loss.end_offset > 2);
  CHECK_TEXT(drain(reader), "c");
  sluice_slice_free(slice);
  sluice_reader_free(reader);
  sluice_producer_free(producer);
  sluice_batch_free(batch);
  sluice_stream_free(stream);
}
