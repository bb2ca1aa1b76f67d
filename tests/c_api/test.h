#pragma once

#include "tests/c_api/support.h"

// Each test is given these, and runs in a directory of its own, where the stream is "stream".
extern sluice_engine* test_engine;
extern sluice_stream* test_stream;

void add_test(const char* name, void (*body)(void));

#define TEST(name)                                                                     \
  static void name(void);                                                              \
  __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
  static void name(void)
