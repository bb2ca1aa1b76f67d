// The three structs of Apache Arrow's C data and C stream interfaces, which fix their layout, names
// and guards. So this can be included before or after any other library's copy of them.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  struct ArrowSchema **children, *dictionary;
  void (*release)(struct ArrowSchema* self);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  struct ArrowArray **children, *dictionary;
  void (*release)(struct ArrowArray* self);
  void* private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

// The first two return 0 or an errno. At the end, get_next gives an array whose `release` is NULL.
struct ArrowArrayStream {
  int (*get_schema)(struct ArrowArrayStream* self, struct ArrowSchema* schema);
  int (*get_next)(struct ArrowArrayStream* self, struct ArrowArray* batch);
  const char* (*get_last_error)(struct ArrowArrayStream* self);
  void (*release)(struct ArrowArrayStream* self);
  void* private_data;
};

#endif

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
