#include "tests/c_api/support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char scratch_name[32];

static void fail_test(const char* file, int line, const char* what, const char* detail) {
  fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, detail);
  _exit(1);
}

void check_true(bool holds, const char* condition, const char* file, int line) {
  if (!holds) fail_test(file, line, "not true", condition);
}

void check_error(sluice_error* error, int code, const char* words, const char* file, int line) {
  if (error == NULL && code != 0) fail_test(file, line, "it should have failed with", words);
  if (error != NULL && (error->code != code || strstr(error->message, words) == NULL)) {
    fail_test(file, line, "an unexpected error", error->message);
  }
  sluice_error_free(error);
}

void check_text(const char* got, const char* wanted, const char* file, int line) {
  if (strcmp(got, wanted) != 0) fail_test(file, line, "an unexpected text", got);
}

void enter_scratch(void) {
  const char* parent = secure_getenv("TMPDIR");
  CHECK(chdir(parent != NULL && *parent != '\0' ? parent : "/tmp") == 0);
  strcpy(scratch_name, "sluice-test-XXXXXX");
  CHECK(mkdtemp(scratch_name) != NULL && chdir(scratch_name) == 0);
}

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

void remove_scratch(void) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the engines have stopped.
  CHECK(chdir("..") == 0 && nftw(scratch_name, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

sluice_bytes text(const char* string) { return (sluice_bytes){string, strlen(string)}; }

bool same(sluice_bytes bytes, const char* string) {
  return bytes.data != NULL && bytes.size == strlen(string) &&
         memcmp(bytes.data, string, bytes.size) == 0;
}

sluice_batch* batch_of(const char* letters) {
  sluice_batch* batch = NULL;
  OK(sluice_batch_new(&batch));
  for (const char* letter = letters; *letter != '\0'; ++letter) {
    const sluice_bytes tag = text(strchr("aeiou", *letter) != NULL ? "vowel" : "other");
    const sluice_record record = {.struct_size = sizeof record,
                                  .body = {letter, 1},
                                  .key = {letter, 1},
                                  .tags = &tag,
                                  .tag_count = 1,
                                  .flags = SLUICE_RECORD_HAS_TIME,
                                  .time_ns = *letter};
    OK(sluice_batch_add(batch, &record));
  }
  return batch;
}

void append_and_free(const sluice_stream* stream, sluice_batch* batch) {
  sluice_producer* producer = NULL;
  OK(sluice_producer_new(stream, NULL, &producer));
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));
  sluice_producer_free(producer);
  sluice_batch_free(batch);
}

void append_letters(const sluice_stream* stream, const char* letters) {
  append_and_free(stream, batch_of(letters));
}

const char* drain(sluice_reader* reader) {
  static char bodies[256];
  size_t size = 0;
  for (bool caught_up = false; !caught_up;) {
    sluice_slice* slice = NULL;
    OK(sluice_reader_next(reader, 0, &slice));
    for (size_t index = 0; index < slice->record_count; ++index) {
      sluice_record_view record = {.struct_size = sizeof record};
      OK(sluice_slice_record(slice, index, &record));
      CHECK(size + record.body.size < sizeof bodies);
      memcpy(bodies + size, record.body.data, record.body.size);
      size += record.body.size;
    }
    caught_up = slice->kind == SLUICE_SLICE_CAUGHT_UP;
    sluice_slice_free(slice);
  }
  bodies[size] = '\0';
  return bodies;
}

const char* read_letters(const sluice_stream* stream, const sluice_reader_options* options) {
  sluice_reader* reader = NULL;
  OK(sluice_reader_new(stream, options, &reader));
  const char* bodies = drain(reader);
  sluice_reader_free(reader);
  return bodies;
}
