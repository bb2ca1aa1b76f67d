// Makes a stream, appends three records, and replays those with one tag.
//
//   cc from_c.c $(pkg-config --cflags --libs sluice) -o from_c && ./from_c events
#include <inttypes.h>
#include <sluice/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(sluice_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", error->message);
  sluice_error_free(error);
  exit(1);  // NOLINT(concurrency-mt-unsafe): no other thread calls it.
}

static sluice_bytes text(const char* string) { return (sluice_bytes){string, strlen(string)}; }

static void add(sluice_batch* batch, const char* key, const char* region, const char* body) {
  const sluice_bytes tag = text(region);
  const sluice_record record = {.struct_size = sizeof record,
                                .body = text(body),
                                .key = text(key),
                                .tags = &tag,
                                .tag_count = 1};
  check(sluice_batch_add(batch, &record));
}

static void append(const sluice_stream* stream) {
  sluice_batch* batch = NULL;
  check(sluice_batch_new(&batch));
  add(batch, "C-17", "region:APAC", "opened");
  add(batch, "C-18", "region:EMEA", "opened");
  add(batch, "C-17", "region:APAC", "closed");

  sluice_producer* producer = NULL;
  sluice_receipt* receipt = NULL;
  check(sluice_producer_new(stream, NULL, &producer));
  check(sluice_producer_append(producer, batch, SLUICE_FOREVER, &receipt));
  printf("%" PRIu64 " stored\n", receipt->stored);

  sluice_receipt_free(receipt);
  sluice_producer_free(producer);
  sluice_batch_free(batch);
}

static void replay(const sluice_stream* stream, const char* region) {
  const sluice_bytes tag = text(region);
  const sluice_reader_options options = {
      .struct_size = sizeof options, .any_tag = &tag, .any_tag_count = 1};
  sluice_reader* reader = NULL;
  check(sluice_reader_new(stream, &options, &reader));

  for (int caught_up = 0; !caught_up;) {
    sluice_slice* slice = NULL;
    check(sluice_reader_next(reader, 0, &slice));
    for (size_t index = 0; index < slice->record_count; ++index) {
      sluice_record_view record = {.struct_size = sizeof record};
      check(sluice_slice_record(slice, index, &record));  // Valid until the slice is freed.
      printf("%" PRIu64 " %.*s %.*s\n", record.offset, (int)record.key.size, record.key.data,
             (int)record.body.size, record.body.data);
    }
    caught_up = slice->kind == SLUICE_SLICE_CAUGHT_UP;
    sluice_slice_free(slice);
  }
  sluice_reader_free(reader);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: from_c NEW_STREAM\n", stderr);
    return 2;
  }
  sluice_engine* engine = NULL;
  sluice_stream* stream = NULL;
  const sluice_stream_config config = {.struct_size = sizeof config,
                                       .compression = SLUICE_COMPRESSION_LZ4};
  check(sluice_engine_start(NULL, &engine));
  check(sluice_stream_create(engine, argv[1], &config, &stream));

  append(stream);
  replay(stream, "region:APAC");

  check(sluice_stream_close(stream));
  sluice_stream_free(stream);
  sluice_engine_free(engine);
  return 0;
}
