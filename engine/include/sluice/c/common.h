// Part of sluice/c.h, which has the rules: handles, bytes and errors.
#pragma once

#include <stddef.h>  // NOLINT(modernize-deprecated-headers)
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

typedef struct sluice_engine sluice_engine;
typedef struct sluice_stream sluice_stream;
typedef struct sluice_batch sluice_batch;
typedef struct sluice_producer sluice_producer;
typedef struct sluice_reader sluice_reader;
typedef struct sluice_consumer sluice_consumer;
typedef struct sluice_consumer_hold sluice_consumer_hold;
typedef struct sluice_copier sluice_copier;

// Any bytes, with no terminator. `data` may be NULL if `size` is 0.
typedef struct sluice_bytes {
  const char* data;
  size_t size;
} sluice_bytes;

enum {
  SLUICE_FOREVER = -1,  // A timeout without end, as is any other below 0.
  SLUICE_NONE = -1      // Really 0, in an int64_t option where 0 would ask for the default.
};

// Such as "0.2.0". Never freed.
const char* sluice_version(void);

// ---- Errors -------------------------------------------------------------------------------------

enum {
  SLUICE_INVALID_ARGUMENT = 1,
  SLUICE_LIMIT_EXCEEDED = 2,
  SLUICE_NOT_FOUND = 3,       // The directory is missing, or is not a stream.
  SLUICE_ALREADY_EXISTS = 4,  // The directory is a stream already, or holds something else.
  SLUICE_IN_USE = 5,          // Another writer has the stream, or another handle has the name.
  SLUICE_READ_ONLY = 6,
  SLUICE_PERMISSION_DENIED = 7,
  SLUICE_DISK_FULL = 8,
  SLUICE_IO_ERROR = 9,
  SLUICE_DAMAGED = 10,
  SLUICE_UNSUPPORTED = 11,  // A file, flag or field of a later release, or a refused back end.
  SLUICE_WOULD_BLOCK = 12,
  SLUICE_TIMED_OUT = 13,
  SLUICE_CLOSED = 14,
  SLUICE_IN_CALLBACK = 15,      // A call that waits was made from a producer's callback.
  SLUICE_PRODUCER_FAILED = 16,  // An earlier append of this producer failed.
  SLUICE_NO_RESOURCES = 17,     // Out of memory, threads or file descriptors.
  SLUICE_ID_REFUSED = 18,       // See sluice_refusal. The rest of the batch is confirmed.
  SLUICE_CONFLICT = 19,         // A condition of the batch does not hold.
  SLUICE_UNAVAILABLE = 20,      // The stream's archive cannot be reached. Try again.
  SLUICE_NOT_LEADER = 21        // Another replica takes the appends.
};

// Stands for "the key has no record", where an offset is asked for or given.
#define SLUICE_NO_OFFSET UINT64_MAX

typedef struct sluice_error {
  int32_t code;          // Later releases may add codes.
  int32_t system_error;  // The errno behind it, or 0.
  const char* message;   // One line of UTF-8 that names the cause and what to do.
  // With SLUICE_CONFLICT: the first condition that does not hold, by its place in the batch, and
  // the partition's next offset or that of the key's last record.
  size_t condition;
  uint64_t actual_offset;
} sluice_error;

void sluice_error_free(sluice_error* error);

// Is told how many bytes a long call has dealt with so far, on the caller's thread. It returns 1 to
// go on, or else the call fails with SLUICE_CLOSED. It may be NULL.
typedef int (*sluice_progress_callback)(void* context, uint64_t bytes);

typedef struct sluice_texts {
  const char* const* texts;
  size_t count;
} sluice_texts;

void sluice_texts_free(sluice_texts* texts);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
