// What the C API promises of every call: its ABI, and an error for each wrong argument.
#include <stdlib.h>
#include <string.h>

#include "tests/c_api/test.h"

#define REFUSED(words, call) FAILS(SLUICE_INVALID_ARGUMENT, words, call)
#define AT(type, field, position) CHECK(offsetof(type, field) == (position))

// Programs that are built already depend on these. Add to them, and change none.
TEST(structs_keep_the_layout_of_the_first_release) {
  if (sizeof(void*) != 8) return;
  CHECK(sizeof(sluice_bytes) == 16 && sizeof(sluice_metadata) == 32);
  CHECK(sizeof(sluice_header) == 56 && sizeof(sluice_from) == 24);
  CHECK(sizeof(sluice_position) == 24 && sizeof(sluice_loss) == 24);
  CHECK(sizeof(sluice_partition_info) == 40 && sizeof(sluice_partition_receipt) == 72);
  CHECK(sizeof(sluice_producer_mark) == 40 && sizeof(sluice_consumer_info) == 72);
  AT(sluice_error, message, 8);
  AT(sluice_engine_options, compaction_memory_bytes, 72);
  AT(sluice_engine_info, notice_count, 40);
  AT(sluice_stream_config, metadata_count, 88);
  AT(sluice_stream_info, notice_count, 56);
  AT(sluice_record, token, 96);
  AT(sluice_producer_options, name, 16);
  AT(sluice_receipt, partition_count, 24);
  AT(sluice_producer_marks, count, 8);
  AT(sluice_slice, loss, 40);
  AT(sluice_record_view, append_time_ns, 64);
  AT(sluice_reader_options, where, 120);
  AT(sluice_reader_stats, non_json_bodies, 48);
  AT(sluice_consumer_options, quarantine_directory, 64);
  AT(sluice_consumer_list, count, 8);
  // Added since.
  CHECK(sizeof(sluice_refusal) == 24);
  AT(sluice_receipt, refusal_count, 40);
  AT(sluice_engine_options, descriptor_limit, 80);
}

TEST(a_struct_of_the_first_release_is_not_read_past_its_end) {
  const size_t first_size = offsetof(sluice_engine_options, descriptor_limit);
  // On the heap, where a sanitizer sees a read past the end.
  sluice_engine_options* first = calloc(1, first_size);
  memcpy(first, &first_size, sizeof first_size);
  sluice_engine* engine = NULL;
  OK(sluice_engine_start(first, &engine));
  sluice_engine_free(engine);
  free(first);
}

TEST(a_struct_of_a_later_release_works_until_it_uses_a_later_field) {
  append_letters(test_stream, "abc");
  struct {
    sluice_reader_options known;
    uint64_t later;
  } options = {{.struct_size = sizeof options, .from = {SLUICE_FROM_LAST}}, 0};
  sluice_reader* reader = NULL;
  OK(sluice_reader_new(test_stream, &options.known, &reader));
  CHECK_TEXT(drain(reader), "c");

  struct {
    sluice_reader_stats known;
    uint64_t later;
    uint64_t beyond;
  } stats = {{.struct_size = sizeof stats - 8}, 7, 7};
  OK(sluice_reader_get_stats(reader, &stats.known));
  CHECK(stats.known.struct_size == sizeof stats - 8 && stats.known.records_matched == 1);
  CHECK(stats.later == 0 && stats.beyond == 7);
  stats.known.struct_size = sizeof(void*);
  REFUSED("struct_size", sluice_reader_get_stats(reader, &stats.known));
  sluice_reader_free(reader);

  options.later = 1;
  FAILS(SLUICE_UNSUPPORTED, "later release",
        sluice_reader_new(test_stream, &options.known, &reader));
  const size_t wrong_sizes[] = {0, sizeof options.known - 1, SIZE_MAX};
  for (size_t index = 0; index < 3; ++index) {
    options.known.struct_size = wrong_sizes[index];
    REFUSED("struct_size", sluice_reader_new(test_stream, &options.known, &reader));
  }
}

TEST(a_value_that_would_be_ignored_is_refused) {
  sluice_engine* engine = NULL;
  sluice_stream* stream = NULL;
  sluice_producer* producer = NULL;
  sluice_reader* reader = NULL;
  sluice_consumer* consumer = NULL;
  sluice_batch* batch = batch_of("");
#define START(...) sluice_engine_start(SIZED(sluice_engine_options, __VA_ARGS__), &engine)
#define CREATE(...) \
  sluice_stream_create(test_engine, "new", SIZED(sluice_stream_config, __VA_ARGS__), &stream)
#define ADD(...) sluice_batch_add(batch, SIZED(sluice_record, __VA_ARGS__))
#define SEEK(...) sluice_reader_new(test_stream, SIZED(sluice_reader_options, __VA_ARGS__), &reader)
  const uint32_t unknown = 1U << 30;
  FAILS(SLUICE_UNSUPPORTED, "flags", CREATE(.flags = unknown));
  FAILS(SLUICE_UNSUPPORTED, "flags", ADD(.flags = unknown));
  FAILS(SLUICE_UNSUPPORTED, "flags", SEEK(.flags = unknown));
  FAILS(SLUICE_UNSUPPORTED, "flags", sluice_stream_open(test_engine, "stream", unknown, &stream));
  FAILS(SLUICE_UNSUPPORTED, "flags",
        sluice_producer_new(test_stream, SIZED(sluice_producer_options, .flags = unknown),
                            &producer));
  FAILS(SLUICE_UNSUPPORTED, "flags",
        sluice_consumer_join(test_stream, SIZED(sluice_consumer_options, .flags = unknown),
                             &consumer));
  REFUSED("io_backend is 3", START(.io_backend = 3));
  REFUSED("cache_bytes", START(.cache_bytes = -2));
  REFUSED("durability is 2", CREATE(.durability = 2));
  REFUSED("compression is 3", CREATE(.compression = 3));
  const sluice_metadata twice[] = {{text("a"), text("1")}, {text("a"), text("2")}};
  REFUSED("twice", CREATE(.metadata = twice, .metadata_count = 2));
  REFUSED("type is 0", ADD(.headers = &(sluice_header){.integer = 1}, .header_count = 1));
  REFUSED("time_ns", ADD(.time_ns = 1));
  REFUSED("publishing_id", ADD(.publishing_id = 1));
  REFUSED("partition", ADD(.partition = 1));
  REFUSED("since_ns", SEEK(.since_ns = 1));
  REFUSED("until_ns", SEEK(.until_ns = 1));
  REFUSED("does not use", SEEK(.from = {.offset = 1}));
  REFUSED("does not use", SEEK(.from = {SLUICE_FROM_OFFSET, .time_ns = 1}));
  REFUSED("kind is 6", SEEK(.from = {.kind = 6}));

  REFUSED("cpus is NULL", START(.cpu_count = 1));
  REFUSED("binding_keys is NULL", CREATE(.binding_key_count = 1));
  REFUSED("body is NULL", ADD(.body = {NULL, 1}));
  REFUSED("key is NULL", ADD(.key = {NULL, 1}));
  REFUSED("tags is NULL", ADD(.tag_count = 1));
  REFUSED("a tag is NULL", ADD(.tags = &(sluice_bytes){NULL, 1}, .tag_count = 1));
  REFUSED("resume is NULL", SEEK(.resume_count = 1));
  CHECK(sluice_batch_size(batch) == 0);
  sluice_batch_free(batch);
}

TEST(running_out_of_memory_is_an_error) {
  // Its copy cannot be allocated, so none of it is read.
  const sluice_bytes tag = {"x", SIZE_MAX / 4};
  sluice_reader* reader = NULL;
  for (int round = 0; round < 2; ++round) {
    FAILS(SLUICE_NO_RESOURCES, "memory", SEEK(.any_tag = &tag, .any_tag_count = 1));
  }
}

TEST(null_is_an_error_and_never_a_crash) {
  sluice_stream* stream = NULL;
  sluice_producer* producer = NULL;
  sluice_consumer* consumer = NULL;
  sluice_slice* slice = NULL;
  sluice_batch* batch = batch_of("a");
  sluice_position position = {0};
  size_t count = 0;
  int number = 0;
  OK(sluice_producer_new(test_stream, NULL, &producer));
  sluice_error* errors[] = {sluice_engine_start(NULL, NULL),
                            sluice_engine_describe(NULL, &(sluice_engine_info*){NULL}),
                            sluice_stream_create(NULL, "new", NULL, &stream),
                            sluice_stream_create(test_engine, NULL, NULL, &stream),
                            sluice_stream_create(test_engine, "new", NULL, NULL),
                            sluice_stream_open(test_engine, NULL, 0, &stream),
                            sluice_stream_open_or_create(test_engine, NULL, NULL, &stream),
                            sluice_stream_remove(test_engine, NULL),
                            sluice_stream_close(NULL),
                            sluice_stream_describe(NULL, &(sluice_stream_info*){NULL}),
                            sluice_stream_route(test_stream, "a", 1, NULL),
                            sluice_stream_alter(test_stream, NULL),
                            sluice_stream_trim(NULL, 0, 0),
                            sluice_stream_apply_retention(NULL),
                            sluice_stream_compact(NULL, NULL),
                            sluice_batch_new(NULL),
                            sluice_batch_add(batch, NULL),
                            sluice_batch_add(NULL, SIZED(sluice_record, .flags = 0)),
                            sluice_producer_new(NULL, NULL, &(sluice_producer*){NULL}),
                            sluice_producer_append(NULL, batch, 0, NULL),
                            sluice_producer_append(producer, NULL, 0, NULL),
                            sluice_producer_append_async(producer, batch, 0, NULL, NULL),
                            sluice_producer_try_append(producer, batch, NULL, NULL, NULL),
                            sluice_producer_wait(NULL),
                            sluice_producer_get_marks(NULL, &(sluice_producer_marks*){NULL}),
                            sluice_slice_record(NULL, 0, SIZED(sluice_record_view, .flags = 0)),
                            sluice_slice_tags(NULL, 0, NULL, 0, &count),
                            sluice_slice_headers(NULL, 0, NULL, 0, &count),
                            sluice_reader_new(NULL, NULL, &(sluice_reader*){NULL}),
                            sluice_reader_next(NULL, 0, &slice),
                            sluice_reader_try_next(NULL, &slice),
                            sluice_reader_descriptor(NULL, &number),
                            sluice_reader_get_stats(NULL, NULL),
                            sluice_consumer_join(test_stream, NULL, &consumer),
                            sluice_consumer_leave(NULL),
                            sluice_consumer_next(NULL, 0, &slice),
                            sluice_consumer_try_next(NULL, &slice),
                            sluice_consumer_descriptor(NULL, &number),
                            sluice_consumer_get_stats(NULL, NULL),
                            sluice_consumer_store(NULL, &position),
                            sluice_consumer_process(NULL, NULL, NULL, NULL),
                            sluice_stream_list_consumers(NULL, &(sluice_consumer_list*){NULL}),
                            sluice_stream_stored_position(test_stream, "a", 0, NULL, &number),
                            sluice_stream_store_position(test_stream, "a", NULL),
                            sluice_stream_reset_consumer(test_stream, "a", NULL, NULL, 0),
                            sluice_stream_delete_consumer(test_stream, NULL),
                            NULL};
  for (count = 0; errors[count] != NULL; ++count) REFUSED("is NULL", errors[count]);
  CHECK(count == 46 && sluice_batch_size(batch) == 1);
  sluice_producer_free(producer);
  sluice_batch_free(batch);

  CHECK(sluice_batch_size(NULL) == 0 && sluice_batch_size_bytes(NULL) == 0);
  sluice_batch_clear(NULL);
  sluice_error_free(NULL);
  sluice_engine_free(NULL);
  sluice_engine_info_free(NULL);
  sluice_stream_free(NULL);
  sluice_stream_info_free(NULL);
  sluice_batch_free(NULL);
  sluice_producer_free(NULL);
  sluice_receipt_free(NULL);
  sluice_producer_marks_free(NULL);
  sluice_slice_free(NULL);
  sluice_reader_free(NULL);
  sluice_consumer_free(NULL);
  sluice_consumer_list_free(NULL);
}

enum { kEngine, kStream, kProducer, kReader, kConsumer, kHandles };

struct Handles {
  sluice_engine* engine;
  sluice_stream* stream;
  sluice_producer* producer;
  sluice_reader* reader;
  sluice_consumer* consumer;
};

static void drop(struct Handles* handles, int which) {
  if (which == kEngine) sluice_engine_free(handles->engine), handles->engine = NULL;
  if (which == kStream) sluice_stream_free(handles->stream), handles->stream = NULL;
  if (which == kProducer) sluice_producer_free(handles->producer), handles->producer = NULL;
  if (which == kReader) sluice_reader_free(handles->reader), handles->reader = NULL;
  if (which == kConsumer) sluice_consumer_free(handles->consumer), handles->consumer = NULL;
}

static void count_confirm(void* count, const sluice_error* error, const sluice_receipt* receipt) {
  CHECK(error == NULL);
  *(uint64_t*)count += receipt->stored;
}

// Each handle goes while a batch is on its way, and those that are left go on working.
static void drop_in_order(int permutation) {
  struct Handles handles;
  const sluice_reader_options* from_next = SIZED(sluice_reader_options, .from = {SLUICE_FROM_NEXT});
  OK(sluice_engine_start(NULL, &handles.engine));
  OK(sluice_stream_open(handles.engine, "stream", 0, &handles.stream));
  OK(sluice_producer_new(handles.stream, NULL, &handles.producer));
  OK(sluice_reader_new(handles.stream, from_next, &handles.reader));
  OK(sluice_consumer_join(handles.stream, SIZED(sluice_consumer_options, .name = "any order"),
                          &handles.consumer));
  sluice_slice* kept = NULL;
  append_letters(handles.stream, "k");
  OK(sluice_reader_next(handles.reader, 0, &kept));

  int left[kHandles] = {kEngine, kStream, kProducer, kReader, kConsumer};
  uint64_t sent = 0;
  uint64_t confirmed = 0;
  uint64_t seen = 0;
  for (int count = kHandles; count > 0; permutation /= count--) {
    if (handles.producer != NULL) {
      sluice_batch* batch = batch_of("x");
      OK(sluice_producer_append_async(handles.producer, batch, 0, count_confirm, &confirmed));
      sluice_batch_free(batch);
      ++sent;
    }
    drop(&handles, left[permutation % count]);
    left[permutation % count] = left[count - 1];
    if (handles.producer != NULL) OK(sluice_producer_wait(handles.producer));
    if (handles.reader != NULL) seen += strlen(drain(handles.reader));
    CHECK(confirmed == sent && (handles.reader == NULL || seen == sent));
    sluice_slice* slice = NULL;
    if (handles.consumer != NULL) OK(sluice_consumer_next(handles.consumer, 0, &slice));
    sluice_slice_free(slice);
  }
  sluice_record_view record = {.struct_size = sizeof record};
  OK(sluice_slice_record(kept, 0, &record));
  CHECK(same(record.body, "k"));
  sluice_slice_free(kept);
}

TEST(handles_can_be_freed_in_any_order) {
  OK(sluice_stream_alter(test_stream,
                         SIZED(sluice_stream_config, .durability = SLUICE_DURABILITY_WRITTEN)));
  OK(sluice_stream_close(test_stream));
  for (int permutation = 0; permutation < 5 * 4 * 3 * 2; ++permutation) drop_in_order(permutation);
}
