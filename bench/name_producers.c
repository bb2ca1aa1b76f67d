// For bench/producer-names: appends one record under each of so many producer names.
#include <sluice/c.h>
#include <stdio.h>
#include <stdlib.h>

static void must(const sluice_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "name-producers: %s\n", error->message);
  _Exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: name-producers STREAM NAMES\n", stderr);
    return 2;
  }
  sluice_engine* engine = NULL;
  sluice_stream* stream = NULL;
  sluice_batch* batch = NULL;
  must(sluice_engine_start(NULL, &engine));
  must(sluice_stream_open(engine, argv[1], 0, &stream));
  must(sluice_batch_new(&batch));
  for (unsigned long left = strtoul(argv[2], NULL, 10); left > 0; --left) {
    char name[40];  // As long as a UUID.
    const int size = snprintf(name, sizeof name, "%036lu", left);
    const sluice_producer_options options = {.struct_size = sizeof options, .name = name};
    const sluice_record record = {.struct_size = sizeof record,
                                  .body = {name, (size_t)size},
                                  .flags = SLUICE_RECORD_HAS_PUBLISHING_ID};
    sluice_producer* producer = NULL;
    must(sluice_producer_new(stream, &options, &producer));
    must(sluice_batch_add(batch, &record));
    must(sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));
    sluice_producer_free(producer);
  }
  must(sluice_stream_close(stream));
  return 0;
}
