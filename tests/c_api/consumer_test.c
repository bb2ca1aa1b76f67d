#include <errno.h>
#include <poll.h>
#include <string.h>

#include "tests/c_api/test.h"

static uint64_t stored_offset(const char* name) {
  sluice_position position;
  int found = 0;
  OK(sluice_stream_stored_position(test_stream, name, 0, &position, &found));
  return found ? position.offset : UINT64_MAX;
}

TEST(a_consumer_resumes_after_what_it_stored) {
  append_letters(test_stream, "abcde");
  const sluice_consumer_options* by_hand =
      SIZED(sluice_consumer_options, .name = "audit", .flags = SLUICE_CONSUMER_NO_AUTO_STORE);
  sluice_consumer* consumer = NULL;
  sluice_slice* slice = NULL;
  OK(sluice_consumer_join(test_stream, by_hand, &consumer));
  OK(sluice_consumer_next(consumer, SLUICE_FOREVER, &slice));
  sluice_position position = slice->position;
  sluice_slice_free(slice);
  position.offset = 6;
  FAILS(SLUICE_INVALID_ARGUMENT, "past what", sluice_consumer_store(consumer, &position));
  position.offset = 2;
  OK(sluice_consumer_store(consumer, &position));
  OK(sluice_consumer_next(consumer, 0, &slice));
  CHECK(slice->kind == SLUICE_SLICE_CAUGHT_UP);
  sluice_slice_free(slice);

  sluice_consumer_list* list = NULL;
  OK(sluice_stream_list_consumers(test_stream, &list));
  CHECK(list->count == 1 && same(list->consumers[0].name, "audit"));
  CHECK(list->consumers[0].position.stream_id == position.stream_id);
  CHECK(list->consumers[0].lag_records == 3 && list->consumers[0].lag_ns > 0);
  CHECK(list->consumers[0].flags == SLUICE_POSITION_ACTIVE);
  sluice_consumer_list_free(list);
  FAILS(SLUICE_IN_USE, "audit", sluice_stream_delete_consumer(test_stream, "audit"));
  OK(sluice_consumer_leave(consumer));
  FAILS(SLUICE_CLOSED, "left", sluice_consumer_next(consumer, 0, &slice));
  sluice_consumer_free(consumer);

  OK(sluice_consumer_join(test_stream, by_hand, &consumer));
  struct pollfd readable = {.events = POLLIN};
  OK(sluice_consumer_descriptor(consumer, &readable.fd));
  OK(sluice_consumer_try_next(consumer, &slice));
  while (slice->kind != SLUICE_SLICE_RECORDS) {
    CHECK(poll(&readable, 1, -1) == 1 || errno == EINTR);
    sluice_slice_free(slice);
    OK(sluice_consumer_try_next(consumer, &slice));
  }
  sluice_reader_stats stats = {.struct_size = sizeof stats};
  OK(sluice_consumer_get_stats(consumer, &stats));
  CHECK(slice->record_count == 3 && stats.records_matched == 3);
  sluice_slice_free(slice);
  sluice_consumer_free(consumer);
}

TEST(a_consumer_stores_by_itself_and_keeps_its_filter) {
  append_letters(test_stream, "abeci");
  const sluice_bytes vowel = text("vowel");
  sluice_consumer_options options = {
      .struct_size = sizeof options,
      .name = "vowels",
      .reading = SIZED(sluice_reader_options, .any_tag = &vowel, .any_tag_count = 1),
      .filter_label = "only vowels",
      .store_every_records = 2,
      .store_interval_ms = 3600000};
  sluice_consumer* consumer = NULL;
  OK(sluice_consumer_join(test_stream, &options, &consumer));
  for (size_t records = 2; records > 0; --records) {
    sluice_slice* slice = NULL;
    OK(sluice_consumer_next(consumer, 0, &slice));
    CHECK(slice->record_count == records);
    sluice_slice_free(slice);
  }
  CHECK(stored_offset("vowels") == 3);
  sluice_consumer_free(consumer);
  options.filter_label = NULL;
  FAILS(SLUICE_INVALID_ARGUMENT, "only vowels",
        sluice_consumer_join(test_stream, &options, &consumer));
}

static sluice_error* join_until(const char* name, char until, uint32_t flags,
                                sluice_consumer** consumer) {
  return sluice_consumer_join(
      test_stream,
      SIZED(sluice_consumer_options, .name = name, .filter_label = "old enough", .flags = flags,
            .reading =
                SIZED(sluice_reader_options, .flags = SLUICE_READ_HAS_UNTIL, .until_ns = until)),
      consumer);
}

static size_t count_until(const char* name, char until, uint32_t flags) {
  sluice_consumer* consumer = NULL;
  OK(join_until(name, until, flags, &consumer));
  size_t count = 0;
  for (bool caught_up = false; !caught_up;) {
    sluice_slice* slice = NULL;
    OK(sluice_consumer_next(consumer, 0, &slice));
    count += slice->record_count;
    caught_up = slice->kind == SLUICE_SLICE_CAUGHT_UP;
    sluice_slice_free(slice);
  }
  sluice_consumer_free(consumer);
  return count;
}

TEST(a_record_that_is_too_new_is_waited_for_unless_the_time_is_fixed) {
  append_letters(test_stream, "axb");
  CHECK(count_until("waits", 'm', 0) == 1 && stored_offset("waits") == 1);
  CHECK(count_until("waits", 'z', 0) == 2);
  CHECK(count_until("fixed", 'm', SLUICE_CONSUMER_UNTIL_IS_FIXED) == 2);
  CHECK(stored_offset("fixed") == 3);

  sluice_consumer* consumer = NULL;
  OK(join_until("advances", 'm', SLUICE_CONSUMER_UNTIL_ADVANCES, &consumer));
  for (size_t count = 0; count < 3;) {
    sluice_slice* slice = NULL;
    OK(sluice_consumer_next(consumer, SLUICE_FOREVER, &slice));
    count += slice->record_count;
    sluice_slice_free(slice);
  }
  sluice_consumer_free(consumer);
  FAILS(SLUICE_INVALID_ARGUMENT, "both",
        join_until("both", 'm', SLUICE_CONSUMER_UNTIL_ADVANCES | SLUICE_CONSUMER_UNTIL_IS_FIXED,
                   &consumer));
}

TEST(positions_can_be_stored_reset_and_deleted_without_joining) {
  append_letters(test_stream, "abc");
  CHECK(stored_offset("by hand") == UINT64_MAX);
  const uint32_t partition = 0;
  OK(sluice_stream_reset_consumer(test_stream, "by hand", &(sluice_from){SLUICE_FROM_LAST},
                                  &partition, 1));
  sluice_position position;
  int found = 0;
  OK(sluice_stream_stored_position(test_stream, "by hand", 0, &position, &found));
  CHECK(found == 1 && position.offset == 2);
  position.offset = 1;
  OK(sluice_stream_store_position(test_stream, "by hand", &position));
  CHECK(stored_offset("by hand") == 1);
  OK(sluice_stream_delete_consumer(test_stream, "by hand"));
  FAILS(SLUICE_NOT_FOUND, "by hand", sluice_stream_delete_consumer(test_stream, "by hand"));
}

// Fails on x with a reason that has no end, and on y with none.
static int try_letter(void* tried, const sluice_slice* slice, size_t index, char* reason,
                      size_t reason_capacity) {
  sluice_record_view record = {.struct_size = sizeof record};
  OK(sluice_slice_record(slice, index, &record));
  strncat(tried, record.body.data, 1);
  if (same(record.body, "x")) memset(reason, '!', reason_capacity);
  return same(record.body, "y") ? -1 : !same(record.body, "x");
}

TEST(a_record_that_keeps_failing_is_quarantined_with_its_reason) {
  append_letters(test_stream, "axbyc");
  sluice_consumer* consumer = NULL;
  OK(sluice_consumer_join(
      test_stream,
      SIZED(sluice_consumer_options, .name = "mailer", .max_tries = 2,
            .retry_delay_ms = SLUICE_NONE, .quarantine_directory = "poison",
            .reading = SIZED(sluice_reader_options, .flags = SLUICE_READ_NO_FOLLOW)),
      &consumer));
  char tried[32] = "";
  for (bool caught_up = false; !caught_up;) {
    sluice_slice* slice = NULL;
    OK(sluice_consumer_next(consumer, 0, &slice));
    OK(sluice_consumer_process(consumer, slice, try_letter, tried));
    caught_up = slice->kind == SLUICE_SLICE_CAUGHT_UP;
    sluice_slice_free(slice);
  }
  sluice_consumer_free(consumer);
  CHECK_TEXT(tried, "axxbyyc");

  sluice_stream* poison = NULL;
  OK(sluice_stream_open(test_engine, "poison", SLUICE_OPEN_READ_ONLY, &poison));
  sluice_reader_options by_reason = {.struct_size = sizeof by_reason};
  by_reason.where = "sluice.reason LIKE '!!%!'";
  CHECK_TEXT(read_letters(poison, &by_reason), "x");
  by_reason.where = "sluice.reason = 'the handler gave no reason'";
  CHECK_TEXT(read_letters(poison, &by_reason), "y");
  sluice_stream_free(poison);
}
