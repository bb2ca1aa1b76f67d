#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "tests/c_api/test.h"

#define READ(...) read_letters(test_stream, SIZED(sluice_reader_options, __VA_ARGS__))

static sluice_slice* first_slice(const sluice_stream* stream,
                                 const sluice_reader_options* options) {
  sluice_reader* reader = NULL;
  sluice_slice* slice = NULL;
  OK(sluice_reader_new(stream, options, &reader));
  OK(sluice_reader_next(reader, 0, &slice));
  sluice_reader_free(reader);
  return slice;
}

static void append_records(const sluice_record* records, size_t count) {
  sluice_batch* batch = batch_of("");
  for (size_t index = 0; index < count; ++index) OK(sluice_batch_add(batch, &records[index]));
  append_and_free(test_stream, batch);
}

TEST(every_part_of_a_record_comes_back_without_a_copy) {
  const sluice_bytes tags[] = {text("first"), text(""), text("third")};
  const sluice_header headers[] = {
      {.name = text("bool"), .type = SLUICE_HEADER_BOOL, .integer = 1},
      {.name = text("integer"), .type = SLUICE_HEADER_INTEGER, .integer = INT64_MIN},
      {.name = text("real"), .type = SLUICE_HEADER_REAL, .real = 0.5},
      {.name = text("text"), .type = SLUICE_HEADER_TEXT, .bytes = text("words")},
      {.name = text("binary"), .type = SLUICE_HEADER_BINARY, .bytes = text("\xff")},
      {.name = text("unsigned"), .type = SLUICE_HEADER_UNSIGNED, .integer = (int64_t)UINT64_MAX},
      {.name = text("null"), .type = SLUICE_HEADER_NULL}};
  const uint32_t marks = SLUICE_RECORD_TOMBSTONE | SLUICE_RECORD_AMQP10;
  const sluice_record records[] = {
      *SIZED(sluice_record, .body = {"a\0b", 3}, .key = text("key"), .tags = tags, .tag_count = 3,
             .headers = headers, .header_count = 7, .time_ns = -7,
             .flags = marks | SLUICE_RECORD_HAS_TIME),
      *SIZED(sluice_record, .key = text(""), .flags = SLUICE_RECORD_HAS_TIME),
      *SIZED(sluice_record, .flags = 0)};
  append_records(records, 3);
  sluice_slice* slice = first_slice(test_stream, NULL);
  CHECK(slice->kind == SLUICE_SLICE_RECORDS && slice->record_count == 3);

  sluice_record_view views[3];
  for (size_t index = 0; index < 3; ++index) {
    views[index].struct_size = sizeof *views;
    OK(sluice_slice_record(slice, index, &views[index]));
    CHECK(views[index].offset == index && views[index].append_time_ns > 0);
  }
  CHECK(views[0].body.size == 3 && memcmp(views[0].body.data, "a\0b", 3) == 0);
  CHECK(same(views[0].key, "key") && views[0].time_ns == -7 && views[0].flags == marks);
  CHECK(same(views[1].key, "") && views[1].time_ns == 0 && views[1].flags == 0);
  CHECK(views[2].key.data == NULL && views[2].time_ns == views[2].append_time_ns);
  // As it is stored, the key lies among the bytes just before the body.
  CHECK(views[0].key.data < views[0].body.data && views[0].body.data - views[0].key.data < 100);

  size_t count = 0;
  sluice_bytes got_tags[3] = {{NULL, 0}};
  OK(sluice_slice_tags(slice, 0, got_tags, 2, &count));
  CHECK(count == 3 && same(got_tags[0], "first") && same(got_tags[1], ""));
  CHECK(got_tags[2].data == NULL);
  OK(sluice_slice_headers(slice, 0, NULL, 0, &count));
  CHECK(count == 7);
  sluice_header got[7];
  OK(sluice_slice_headers(slice, 0, got, 7, &count));
  for (size_t index = 0; index < 7; ++index) {
    CHECK(same(got[index].name, headers[index].name.data));
    CHECK(got[index].type == headers[index].type && got[index].real == headers[index].real);
    CHECK(got[index].integer == headers[index].integer);
  }
  CHECK(same(got[3].bytes, "words") && same(got[4].bytes, "\xff"));
  FAILS(SLUICE_INVALID_ARGUMENT, "index is 3", sluice_slice_record(slice, 3, views));
  sluice_slice_free(slice);
}

TEST(each_filter_is_exact) {
  append_letters(test_stream, "abcde");
  append_records(SIZED(sluice_record, .body = text("-")), 1);
  const sluice_bytes tags[] = {text("vowel"), text("other")};
  CHECK_TEXT(READ(.any_tag = tags, .any_tag_count = 1), "ae");
  CHECK_TEXT(READ(.any_tag = tags, .any_tag_count = 2), "abcde");
  CHECK_TEXT(READ(.all_tags = tags, .all_tags_count = 2), "");
  CHECK_TEXT(READ(.all_tags = tags + 1, .all_tags_count = 1), "bcd");
  CHECK_TEXT(READ(.flags = SLUICE_READ_UNTAGGED), "-");
  CHECK_TEXT(READ(.flags = SLUICE_READ_HAS_SINCE, .since_ns = 'd'), "de-");
  CHECK_TEXT(READ(.flags = SLUICE_READ_HAS_UNTIL, .until_ns = 'c'), "ab");
  CHECK_TEXT(READ(.flags = SLUICE_READ_HAS_UNTIL), "");
  CHECK_TEXT(READ(.where = "@key IN ('b', 'e')"), "be");

  sluice_reader* reader = NULL;
  FAILS(SLUICE_INVALID_ARGUMENT, "expected",
        sluice_reader_new(test_stream, SIZED(sluice_reader_options, .where = "a ="), &reader));
  OK(sluice_reader_new(test_stream, SIZED(sluice_reader_options, .where = "a = 1 OR @key = 'c'"),
                       &reader));
  CHECK_TEXT(drain(reader), "c");
  sluice_reader_stats stats = {.struct_size = sizeof stats};
  OK(sluice_reader_get_stats(reader, &stats));
  CHECK(stats.chunks == 2 && stats.chunks_read == 2 && stats.bloom_false_positives == 0);
  CHECK(stats.records_matched == 1 && stats.non_json_bodies == 6);
  sluice_reader_free(reader);
}

TEST(each_seek_starts_at_its_record) {
  append_letters(test_stream, "adb");
  sluice_slice* slice = first_slice(test_stream, NULL);
  sluice_record_view record = {.struct_size = sizeof record};
  OK(sluice_slice_record(slice, 2, &record));
  sluice_position after = slice->position;
  sluice_slice_free(slice);
  append_letters(test_stream, "ce");

  CHECK_TEXT(READ(.from = {SLUICE_FROM_FIRST}), "adbce");
  CHECK_TEXT(READ(.from = {SLUICE_FROM_LAST}), "e");
  CHECK_TEXT(READ(.from = {SLUICE_FROM_NEXT}), "");
  CHECK_TEXT(READ(.from = {SLUICE_FROM_OFFSET, .offset = 2}), "bce");
  CHECK_TEXT(READ(.from = {SLUICE_FROM_TIME, .time_ns = 'c'}), "dbce");
  CHECK_TEXT(READ(.from = {SLUICE_FROM_APPEND_TIME, .time_ns = record.append_time_ns + 1}), "ce");
  CHECK_TEXT(READ(.resume = &after, .resume_count = 1), "ce");

  sluice_reader* reader = NULL;
  const uint32_t partition = 1;
  FAILS(SLUICE_INVALID_ARGUMENT, "partition",
        sluice_reader_new(
            test_stream,
            SIZED(sluice_reader_options, .partitions = &partition, .partition_count = 1), &reader));
  OK(sluice_reader_new(test_stream, SIZED(sluice_reader_options, .flags = SLUICE_READ_NO_FOLLOW),
                       &reader));
  append_letters(test_stream, "z");
  CHECK_TEXT(drain(reader), "adbce");
  sluice_reader_free(reader);
}

static void* append_later(void* letters) {
  append_letters(test_stream, letters);
  return NULL;
}

TEST(a_reader_waits_in_a_call_or_in_poll) {
  sluice_reader* reader = NULL;
  sluice_slice* slice = NULL;
  OK(sluice_reader_new(test_stream, NULL, &reader));
  OK(sluice_reader_next(reader, 1000, &slice));
  CHECK(slice->kind == SLUICE_SLICE_CAUGHT_UP);
  sluice_slice_free(slice);

  pthread_t writer;
  CHECK(pthread_create(&writer, NULL, append_later, "ab") == 0);
  OK(sluice_reader_next(reader, SLUICE_FOREVER, &slice));
  CHECK(slice->record_count == 2 && pthread_join(writer, NULL) == 0);
  sluice_slice_free(slice);

  struct pollfd readable = {.events = POLLIN};
  OK(sluice_reader_descriptor(reader, &readable.fd));
  OK(sluice_reader_try_next(reader, &slice));
  CHECK(pthread_create(&writer, NULL, append_later, "cde") == 0);
  while (slice->kind != SLUICE_SLICE_RECORDS) {
    CHECK(poll(&readable, 1, -1) == 1 || errno == EINTR);
    sluice_slice_free(slice);
    OK(sluice_reader_try_next(reader, &slice));
  }
  CHECK(slice->record_count == 3 && pthread_join(writer, NULL) == 0);
  sluice_slice_free(slice);

  OK(sluice_stream_close(test_stream));
  FAILS(SLUICE_CLOSED, "closed", sluice_reader_next(reader, SLUICE_FOREVER, &slice));
  CHECK(slice == NULL);
  sluice_reader_free(reader);
}

TEST(expired_and_damaged_records_are_reported) {
  append_letters(test_stream, "abc");
  append_records(SIZED(sluice_record, .body = text("fragile")), 1);
  OK(sluice_stream_trim(test_stream, 0, 3));
  sluice_slice* slice = first_slice(
      test_stream, SIZED(sluice_reader_options, .from = {SLUICE_FROM_OFFSET, .offset = 1}));
  CHECK(slice->kind == SLUICE_SLICE_EXPIRED && slice->position.offset == 3);
  CHECK(slice->loss.first_offset == 1 && slice->loss.end_offset == 3 && slice->loss.records == 2);
  sluice_slice_free(slice);
  OK(sluice_stream_close(test_stream));

  char bytes[4096];
  const int segment = open("stream/partition-0/00000000000000000000.log", O_RDWR);
  const ssize_t size = read(segment, bytes, sizeof bytes);
  CHECK(size > 0);
  const char* body = memmem(bytes, size, "fragile", 7);
  CHECK(body != NULL && pwrite(segment, "F", 1, body - bytes) == 1 && close(segment) == 0);

  sluice_stream* stream = NULL;
  sluice_reader* reader = NULL;
  OK(sluice_stream_open(test_engine, "stream", SLUICE_OPEN_READ_ONLY, &stream));
  OK(sluice_reader_new(stream, NULL, &reader));
  FAILS(SLUICE_DAMAGED, ".log", sluice_reader_next(reader, 0, &slice));
  slice = first_slice(stream, SIZED(sluice_reader_options, .flags = SLUICE_READ_SKIP_DAMAGED));
  CHECK(slice->kind == SLUICE_SLICE_DAMAGED && slice->loss.first_offset == 3);
  sluice_slice_free(slice);
  sluice_reader_free(reader);
  sluice_stream_free(stream);
}

TEST(a_read_is_a_table_and_has_fields) {
  sluice_batch* batch = batch_of("");
  OK(sluice_batch_add(batch, SIZED(sluice_record, .body = text("{\"a\":[7]}"))));
  append_and_free(test_stream, batch);

  const sluice_column field = {"a[0]", SLUICE_COLUMN_AUTO};
  struct ArrowArrayStream table;
  struct ArrowArray rows;
  FAILS(SLUICE_INVALID_ARGUMENT, "no part",
        sluice_stream_export_arrow(test_stream, NULL,
                                   SIZED(sluice_arrow_options, .parts = &field, .part_count = 1),
                                   &table));
  OK(sluice_stream_export_arrow(
      test_stream, NULL, SIZED(sluice_arrow_options, .fields = &field, .field_count = 1), &table));
  CHECK(table.get_next(&table, &rows) == 0 && rows.length == 1 && rows.n_children == 7);
  CHECK(*(const int64_t*)rows.children[6]->buffers[1] == 7);
  table.release(&table);
  rows.release(&rows);

  const sluice_bytes path = text("a");
  sluice_field_finder* finder;
  sluice_slice* slice;
  sluice_field_value value;
  OK(sluice_field_finder_new(&path, 1, &finder));
  OK(sluice_stream_get(test_stream, 0, 0, &slice));
  OK(sluice_field_finder_find(finder, slice, 0, &value));
  CHECK(value.type == SLUICE_FIELD_JSON && same(value.text, "[7]"));
  sluice_slice_free(slice);
  sluice_field_finder_free(finder);
}
