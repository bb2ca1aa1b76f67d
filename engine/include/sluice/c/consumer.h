// Part of sluice/c.h, which has the rules: consumers and stored positions.
#pragma once

#include "reader.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Consumers: readers whose positions the stream keeps. One caller at a time. -----------------
//
// Those with one name, in any processes, share the partitions, and get each record at least once.
// Partitions change hands only inside next and try_next: keep calling them, and finish with a slice
// before the next call. The stream may be open read-only, but its directory has to be writable.

enum {
  // Only sluice_consumer_store and sluice_consumer_process store positions.
  SLUICE_CONSUMER_NO_AUTO_STORE = 1,
  // Under a filter_label, until_ns may stand for something like "15 minutes ago". So a record that
  // is too new holds up its partition, for a later run with a later until_ns. One of these two
  // changes that: until_ns advances as time passes, while the consumer follows the stream,
  SLUICE_CONSUMER_UNTIL_ADVANCES = 2,
  // or it is a fixed time, and later records are passed over like any others.
  SLUICE_CONSUMER_UNTIL_IS_FIXED = 4
};

typedef struct sluice_consumer_options {
  size_t struct_size;
  const char* name;  // Required.
  // `from` holds where there is no stored position, and `resume` must be empty.
  const sluice_reader_options* reading;
  // The filter is remembered, and another is refused. If given, this is compared in its place.
  const char* filter_label;
  // Positions are stored when either is reached, for the slices before the latest.
  uint64_t store_every_records;  // 10,000.
  int64_t store_interval_ms;     // 1,000.
  uint32_t flags;                // SLUICE_CONSUMER_*
  // For sluice_consumer_process: a record that fails so many tries goes to the stream there.
  uint32_t max_tries;      // 3.
  int64_t retry_delay_ms;  // 100.
  const char* quarantine_directory;
} sluice_consumer_options;

// Returns 1 once it has dealt with the slice's record at `index`. Any other value is a failure,
// and it may write why to `reason`, as text with a NUL. It runs on the caller's thread.
typedef int (*sluice_record_handler)(void* context, const sluice_slice* slice, size_t index,
                                     char* reason, size_t reason_capacity);

// Fails with SLUICE_INVALID_ARGUMENT if the name was used with another filter, and with
// SLUICE_DAMAGED if a stored position cannot be read: sluice_stream_reset_consumer mends both.
sluice_error* sluice_consumer_join(const sluice_stream* stream,
                                   const sluice_consumer_options* options,
                                   sluice_consumer** consumer);
// Stores what was processed, flushes, and gives up the partitions. Later calls fail with
// SLUICE_CLOSED. The handle still has to be freed.
sluice_error* sluice_consumer_leave(sluice_consumer* consumer);
// Leaves first, with no report of an error.
void sluice_consumer_free(sluice_consumer* consumer);

// As a reader's, over the partitions that this member has.
sluice_error* sluice_consumer_next(sluice_consumer* consumer, int64_t timeout_ns,
                                   sluice_slice** slice);
sluice_error* sluice_consumer_try_next(sluice_consumer* consumer, sluice_slice** slice);
sluice_error* sluice_consumer_descriptor(sluice_consumer* consumer, int* descriptor);
sluice_error* sluice_consumer_get_stats(const sluice_consumer* consumer,
                                        sluice_reader_stats* stats);
sluice_error* sluice_consumer_get_hints(const sluice_consumer* consumer,
                                        sluice_texts** unmatched_names, sluice_texts** type_hints);
// Those that this member is active on, in order. Fills in at most `capacity`, and counts them all.
sluice_error* sluice_consumer_partitions(const sluice_consumer* consumer, uint32_t* partitions,
                                         size_t capacity, size_t* count);

// Survives a crash of the process at once, and a power cut once the member has left. Fails with
// SLUICE_IN_USE if the partition is another member's now, and past what was delivered.
sluice_error* sluice_consumer_store(sluice_consumer* consumer, const sluice_position* position);
// Calls `handler` for each record of the latest slice, storing the position as it goes. After a
// failed try it returns, and the partition is delivered again from that record; after the last try
// the record is quarantined and passed. Needs `quarantine_directory`.
sluice_error* sluice_consumer_process(sluice_consumer* consumer, const sluice_slice* slice,
                                      sluice_record_handler handler, void* context);

// ---- Stored positions, for those who are not members. Any number of callers at once. ------------

enum {
  SLUICE_POSITION_ACTIVE = 1,  // A member has the partition now.
  SLUICE_POSITION_DAMAGED = 2  // It cannot be read: its epoch, offset and lag are left 0.
};

// One consumer in one partition.
typedef struct sluice_consumer_info {
  sluice_bytes name;
  sluice_position position;
  uint64_t lag_records;      // After the position, whatever the filter.
  int64_t lag_ns;            // Since the oldest of them was appended.
  uint64_t expired_records;  // Removed before the consumer came to them.
  uint32_t flags;            // SLUICE_POSITION_*
} sluice_consumer_info;

typedef struct sluice_consumer_list {
  const sluice_consumer_info* consumers;  // By name, then by partition.
  size_t count;
} sluice_consumer_list;

sluice_error* sluice_stream_list_consumers(const sluice_stream* stream,
                                           sluice_consumer_list** list);
void sluice_consumer_list_free(sluice_consumer_list* list);

// Sets `found` to 1 and fills in `position`, or sets it to 0. Fails with SLUICE_DAMAGED.
sluice_error* sluice_stream_stored_position(const sluice_stream* stream, const char* name,
                                            uint32_t partition, sluice_position* position,
                                            int* found);

// For a host that reads under a consumer's name with a reader of its own. While the hold lasts, the
// name shows as active in that partition, and cannot be reset or deleted.
sluice_error* sluice_consumer_hold_take(const sluice_stream* stream, const char* name,
                                        uint32_t partition, sluice_consumer_hold** hold);
void sluice_consumer_hold_free(sluice_consumer_hold* hold);

enum {
  // Store even while a consumer has the name. Its next store replaces this one.
  SLUICE_STORE_WHILE_RUNNING = 1,
  SLUICE_STORE_OFFSET_ONLY = 2  // Take the present stream id and epoch, in place of the position's.
};
// As sluice_stream_store_position. `flags` are SLUICE_STORE_*.
sluice_error* sluice_stream_store_position_with(sluice_stream* stream, const char* name,
                                                const sluice_position* position, uint32_t flags);

// These three fail with SLUICE_IN_USE while a consumer has the name.

// As durable as sluice_consumer_store. The position may go back, or lie past the end.
sluice_error* sluice_stream_store_position(sluice_stream* stream, const char* name,
                                           const sluice_position* position);
// Durably moves the positions in `partitions` (all, if there are none), and forgets their filter.
sluice_error* sluice_stream_reset_consumer(sluice_stream* stream, const char* name,
                                           const sluice_from* to, const uint32_t* partitions,
                                           size_t partition_count);
// Fails with SLUICE_NOT_FOUND if there is no such consumer.
sluice_error* sluice_stream_delete_consumer(sluice_stream* stream, const char* name);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
