// Part of sluice/c.h, which has the rules: copies from one stream to another.
#pragma once

#include "consumer.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Copiers. One caller at a time. -------------------------------------------------------------
//
// A copier appends a source's records to a destination, routed anew by key, exactly once however
// often it is killed and started. All that it needs to resume is in the destination.

enum {
  // Beside SLUICE_CONSUMER_UNTIL_ADVANCES and SLUICE_CONSUMER_UNTIL_IS_FIXED:
  SLUICE_COPY_REQUIRE_SAME_FROM = 8,  // Refuse a `from` other than the first run's.
  SLUICE_COPY_SPREAD_KEYLESS = 16,    // Let records without a key lose their order.
  SLUICE_COPY_AS_HISTORY = 32,        // Copy a compacted source as a plain log of changes.
  SLUICE_COPY_PRUNE = 64  // Between compacted streams, delete the keys that the source lacks.
};

enum { SLUICE_TRANSFORM_SKIP = 0, SLUICE_TRANSFORM_APPEND = 1 };

// Edits `draft`, which starts as a copy of `source`, and returns one of SLUICE_TRANSFORM_*. Any
// other value is a failure, and it may write why to `reason`, as text with a NUL. What it points
// `draft` to must last until the next call. It may see a record again after a crash, and must then
// give the same answer, key and partition. It runs on the caller's thread.
typedef int (*sluice_transform)(void* context, const sluice_record_view* source,
                                sluice_record* draft, char* reason, size_t reason_capacity);

typedef struct sluice_copy_options {
  size_t struct_size;
  uint32_t flags;
  const char* name;  // Tells apart the copies between two streams: "copy".
  // `from` holds only on the first run, and `resume` must be empty.
  const sluice_reader_options* reading;
  const char* filter_label;  // As a consumer's. Let it also name what the transform does to keys.
  sluice_transform transform;
  void* context;
} sluice_copy_options;

// Fails with SLUICE_INVALID_ARGUMENT if records were copied under this name with another filter,
// with SLUICE_DAMAGED if the source no longer holds what was copied, and with SLUICE_IN_USE if this
// copy is running.
sluice_error* sluice_copier_start(const sluice_stream* source, const sluice_stream* destination,
                                  const sluice_copy_options* options, sluice_copier** copier);
// Finishes first, with no report of an error.
void sluice_copier_free(sluice_copier* copier);

// Takes a step as a reader does, sends its records on their way, and returns it for its news. After
// an error every later call fails: start again to go on.
sluice_error* sluice_copier_next(sluice_copier* copier, int64_t timeout_ns, sluice_slice** slice);
// Waits until all that was sent is confirmed, and notes where the next run starts.
sluice_error* sluice_copier_finish(sluice_copier* copier);

// Of what is confirmed so far. Duplicates were read again after a crash, and not stored again.
sluice_error* sluice_copier_get_totals(const sluice_copier* copier, uint64_t* stored,
                                       uint64_t* duplicates);
// As a reader's.
sluice_error* sluice_copier_get_stats(const sluice_copier* copier, sluice_reader_stats* stats);
sluice_error* sluice_copier_get_hints(const sluice_copier* copier, sluice_texts** unmatched_names,
                                      sluice_texts** type_hints);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
