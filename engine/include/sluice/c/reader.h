// Part of sluice/c.h, which has the rules: slices and readers.
#pragma once

#include "producer.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Slices: the steps of a reader or consumer. Any number of callers at once. ------------------

// A place between two records of a partition. Store it whole. To resume after one record of a
// slice, take the slice's position with that record's offset plus 1, or in reverse, without the 1.
typedef struct sluice_position {
  uint64_t stream_id;
  uint32_t partition;
  uint32_t epoch;
  uint64_t offset;  // Of the next record to read.
} sluice_position;

// So many records, somewhere from `first_offset` up to but not including `end_offset`.
typedef struct sluice_loss {
  uint64_t first_offset;
  uint64_t end_offset;
  uint64_t records;
} sluice_loss;

enum {
  SLUICE_SLICE_RECORDS = 0,    // At least one record, in offset order.
  SLUICE_SLICE_PROGRESS = 1,   // None matched, but the position moved on.
  SLUICE_SLICE_CAUGHT_UP = 2,  // Every partition is read to its end, for now.
  SLUICE_SLICE_PENDING = 3,    // Only from try_next: the device is still reading.
  SLUICE_SLICE_EXPIRED = 4,    // The records in `loss` were removed before they were read.
  SLUICE_SLICE_DAMAGED = 5,    // Only with SLUICE_READ_SKIP_DAMAGED: they cannot be read.
  SLUICE_SLICE_REWOUND = 6,    // Their offsets were taken back, and will hold other records.
  // Compaction has dropped tombstones within `loss` that the reader had yet to come to, so a key
  // that it saw earlier may have been deleted. The position does not move.
  SLUICE_SLICE_DELETIONS_MISSED = 7
};

typedef struct sluice_slice {
  uint32_t kind;
  size_t record_count;
  sluice_position position;  // Where to resume after it. Not for CAUGHT_UP and PENDING.
  sluice_loss loss;
} sluice_slice;

typedef struct sluice_record_view {
  size_t struct_size;  // The only field that the caller sets.
  uint32_t flags;      // SLUICE_RECORD_TOMBSTONE and SLUICE_RECORD_AMQP10
  uint64_t offset;
  sluice_bytes body;
  sluice_bytes key;  // `data` is NULL if there is none.
  int64_t time_ns;   // The producer's if it gave one, else the append time.
  int64_t append_time_ns;
} sluice_record_view;

// These three copy no bytes: what they give points into the buffer that the device filled, and is
// valid until the slice is freed. They fail unless `index` is below its record_count.
sluice_error* sluice_slice_record(const sluice_slice* slice, size_t index,
                                  sluice_record_view* record);
// These fill in at most `capacity` items, and set `count` to how many the record has.
sluice_error* sluice_slice_tags(const sluice_slice* slice, size_t index, sluice_bytes* tags,
                                size_t capacity, size_t* count);
sluice_error* sluice_slice_headers(const sluice_slice* slice, size_t index, sluice_header* headers,
                                   size_t capacity, size_t* count);
void sluice_slice_free(sluice_slice* slice);

// ---- Readers. One caller at a time, on whose thread the work is done. ---------------------------

enum {
  SLUICE_FROM_FIRST = 0,
  SLUICE_FROM_LAST = 1,        // The last record that is there now.
  SLUICE_FROM_NEXT = 2,        // Only what is appended from now on.
  SLUICE_FROM_OFFSET = 3,      // An offset past the end is waited for.
  SLUICE_FROM_TIME = 4,        // The first record whose time is at or after, and all that follow.
  SLUICE_FROM_APPEND_TIME = 5  // Likewise, by append time.
};

// Where to start in each partition. A field that `kind` does not use has to be 0.
typedef struct sluice_from {
  uint32_t kind;
  uint64_t offset;
  int64_t time_ns;
} sluice_from;

enum {
  SLUICE_READ_NO_FOLLOW = 1,     // End where each partition ends when the reader is made.
  SLUICE_READ_SKIP_DAMAGED = 2,  // Report damage as a slice and go on, instead of failing.
  SLUICE_READ_UNTAGGED = 4,      // Records with no tag pass too; on its own, only they pass.
  // Each of these says that its field is given. A value other than 0 is refused without it.
  SLUICE_READ_HAS_SINCE = 8,
  SLUICE_READ_HAS_UNTIL = 16,
  SLUICE_READ_HAS_TO = 32,
  SLUICE_READ_HAS_LAST = 64,
  SLUICE_READ_BY_TIME = 128,  // Merge the partitions by time. Each keeps its own order.
  // Newest first, merged by time, and without following. `resume` then takes the place of `to`.
  SLUICE_READ_REVERSE = 256
};

typedef struct sluice_reader_options {
  size_t struct_size;
  uint32_t flags;  // SLUICE_READ_*
  sluice_from from;
  const uint32_t* partitions;  // Default: all.
  size_t partition_count;
  const sluice_position* resume;  // In place of `from`, in the partitions that these name.
  size_t resume_count;

  // The filter, which is exact. A record passes with one of `any_tag` (if that has any), all of
  // `all_tags`, a time from `since_ns` up to but not including `until_ns`, `where` true, and one of
  // `keys` (if that has any).
  const sluice_bytes* any_tag;
  size_t any_tag_count;
  const sluice_bytes* all_tags;
  size_t all_tags_count;
  int64_t since_ns;
  int64_t until_ns;
  const char* where;  // SQL, such as "region = 'APAC' AND data.amount > 100".
  const sluice_bytes* keys;
  size_t key_count;

  uint64_t to;    // In each partition, it ends before this offset.
  uint64_t last;  // Start so as to give only the newest N matching records, merged by time.
} sluice_reader_options;

typedef struct sluice_reader_stats {
  size_t struct_size;  // The only field that the caller sets.
  uint64_t chunks;     // Passed, read or not, but for segments that are too early to open.
  uint64_t chunks_read;
  uint64_t bloom_false_positives;
  uint64_t bytes_read;
  uint64_t records_matched;
  uint64_t non_json_bodies;  // In which `where` looked for a field.
  uint64_t remote_requests;  // To the archive.
  uint64_t remote_bytes;
} sluice_reader_stats;

// To seek, make another. A reader does not keep other writers out. Fails with
// SLUICE_INVALID_ARGUMENT for a wrong `where`, saying where it goes wrong.
sluice_error* sluice_reader_new(const sluice_stream* stream, const sluice_reader_options* options,
                                sluice_reader** reader);
// Waits for the reads that the device has already begun.
void sluice_reader_free(sluice_reader* reader);

// Waits for the device, and at the end up to the timeout for new records. Fails with
// SLUICE_DAMAGED, or with SLUICE_CLOSED rather than wait on a stream that this process has closed.
// After an error the position stays put, and calling again tries again.
sluice_error* sluice_reader_next(sluice_reader* reader, int64_t timeout_ns, sluice_slice** slice);
// For event loops: as above, but waits neither for new records nor for the device to deliver data.
// After PENDING or CAUGHT_UP, call it again when the descriptor is readable; else at once.
sluice_error* sluice_reader_try_next(sluice_reader* reader, sluice_slice** slice);
// For poll or epoll. The reader owns it: do not read or close it.
sluice_error* sluice_reader_descriptor(sluice_reader* reader, int* descriptor);
sluice_error* sluice_reader_get_stats(const sluice_reader* reader, sluice_reader_stats* stats);
// Likely slips in `where`: the names that no record so far has had, and a sentence for each that
// has held only types which it has no use for. Either pointer may be NULL.
sluice_error* sluice_reader_get_hints(const sluice_reader* reader, sluice_texts** unmatched_names,
                                      sluice_texts** type_hints);
// Checks a `where` by itself, and lists the headers and body fields that it names.
sluice_error* sluice_expression_names(const char* where, sluice_texts** names);

// ---- Look-ups. Any number of callers at once. ---------------------------------------------------

// The slice holds the one record, or has a record_count of 0 if there is none.
sluice_error* sluice_stream_get(const sluice_stream* stream, uint32_t partition, uint64_t offset,
                                sluice_slice** slice);
// Likewise. It may be a tombstone.
sluice_error* sluice_stream_newest(const sluice_stream* stream, const char* key, size_t key_size,
                                   sluice_slice** slice);
// Where a reader with this `from` would start now. A time that no record has reached is the end.
sluice_error* sluice_stream_find_position(const sluice_stream* stream, uint32_t partition,
                                          const sluice_from* from, sluice_position* position);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
