// Runs the test that is named, or all of them.
#include <stdio.h>
#include <string.h>

#include "tests/c_api/test.h"

enum { kMaxTests = 64 };

static struct {
  const char* name;
  void (*body)(void);
} tests[kMaxTests];
static int test_count;

sluice_engine* test_engine;
sluice_stream* test_stream;

void add_test(const char* name, void (*body)(void)) {
  CHECK(test_count < kMaxTests);
  tests[test_count].name = name;
  tests[test_count++].body = body;
}

int main(int argc, char** argv) {
  int passed = 0;
  for (int number = 0; number < test_count; ++number) {
    if (argc > 1 && strcmp(argv[1], tests[number].name) != 0) continue;
    enter_scratch();
    OK(sluice_engine_start(NULL, &test_engine));
    OK(sluice_stream_create(test_engine, "stream", NULL, &test_stream));
    tests[number].body();
    sluice_stream_free(test_stream);
    sluice_engine_free(test_engine);
    remove_scratch();
    printf("ok: %s\n", tests[number].name);
    ++passed;
  }
  return passed > 0 ? 0 : 1;
}
