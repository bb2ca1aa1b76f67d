// Part of sluice/c.h, which has the rules: batches and producers.
#pragma once

#include "stream.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Batches: the records of one append. One caller at a time. ----------------------------------

enum {
  SLUICE_HEADER_BOOL = 1,  // In `integer`: 0 or 1.
  SLUICE_HEADER_INTEGER = 2,
  SLUICE_HEADER_REAL = 3,
  SLUICE_HEADER_TEXT = 4,      // In `bytes`.
  SLUICE_HEADER_BINARY = 5,    // Likewise.
  SLUICE_HEADER_UNSIGNED = 6,  // In `integer`, cast from uint64_t.
  SLUICE_HEADER_NULL = 7
};

typedef struct sluice_header {
  sluice_bytes name;
  uint32_t type;
  int64_t integer;
  double real;
  sluice_bytes bytes;
} sluice_header;

enum {
  SLUICE_RECORD_TOMBSTONE = 1,  // Says that its key was deleted.
  SLUICE_RECORD_AMQP10 = 2,     // A mark for readers: the body is an AMQP 1.0 message.
  // Each of these says that its field is given. A value other than 0 is refused without it.
  SLUICE_RECORD_HAS_TIME = 4,
  SLUICE_RECORD_HAS_PUBLISHING_ID = 8,
  SLUICE_RECORD_HAS_PARTITION = 16,
  // It has the publishing id and the partition of the record before it, and is stored if that is.
  SLUICE_RECORD_SHARES_ID = 32
};

typedef struct sluice_record {
  size_t struct_size;
  sluice_bytes body;
  sluice_bytes key;          // Picks the partition. There is none if `data` is NULL.
  const sluice_bytes* tags;  // For filters. Put the one that is filtered by most first.
  size_t tag_count;
  const sluice_header* headers;
  size_t header_count;
  uint32_t flags;          // SLUICE_RECORD_*
  uint32_t partition;      // Overrides routing by key.
  int64_t time_ns;         // Default: the time of the append.
  uint64_t publishing_id;  // A named producer needs one on every record.
  uint64_t token;          // The caller's own, kept in the producer's mark.
  // A promise that lets `where` skip by tags. For each name F here: if the JSON body has a string,
  // a whole number or a boolean at the path F, the record has the tag "F:value", such as
  // "region:APAC", "tier:3" (for 3.0 too) or "open:true". Nothing checks it, and a filter may miss
  // a record that breaks it. The first 32 names count.
  const sluice_bytes* tagged_fields;
  size_t tagged_field_count;
} sluice_record;

sluice_error* sluice_batch_new(sluice_batch** batch);
void sluice_batch_free(sluice_batch* batch);

// Copies the record in. Fails with SLUICE_LIMIT_EXCEEDED, and after any failure is as it was.
sluice_error* sluice_batch_add(sluice_batch* batch, const sluice_record* record);
// Fills the start of `body`, and returns how many bytes that is. It must not use the batch.
typedef size_t (*sluice_body_writer)(void* context, char* body, size_t max_body_bytes);
// As sluice_batch_add, but `write_body` writes the body straight into the batch, which saves a
// copy. `record->body` is ignored. To give up, return more than `max_body_bytes`: the call then
// fails with SLUICE_INVALID_ARGUMENT.
sluice_error* sluice_batch_add_in_place(sluice_batch* batch, const sluice_record* record,
                                        size_t max_body_bytes, sluice_body_writer write_body,
                                        void* context);
// Conditions. The batch is stored only if all hold when its turn comes, counting the batches ahead
// of it. Otherwise it fails with SLUICE_CONFLICT, nothing of it is stored, and its producer goes
// on. All its records must go to one partition.
sluice_error* sluice_batch_expect_next_offset(sluice_batch* batch, uint64_t offset);
// The key's last record is at `offset`, or with SLUICE_NO_OFFSET, it has none.
sluice_error* sluice_batch_expect_key_at(sluice_batch* batch, const char* key, size_t key_size,
                                         uint64_t offset);
// These take NULL for an empty batch. About 1 MiB for each partition filters and writes best, or
// 4 MiB if records have several tags.
size_t sluice_batch_size(const sluice_batch* batch);
size_t sluice_batch_size_bytes(const sluice_batch* batch);
void sluice_batch_clear(sluice_batch* batch);

// ---- Producers. Any number of callers at once; a named one's ids must still arrive in order. ----
//
// A batch that is refused at once is left as it was, and nothing of it is stored. One that is
// accepted is left empty, to be filled again. If it fails after that, some partitions may hold
// their share: a named producer makes sending it again safe.

enum {
  // After one failed batch, fail the rest with SLUICE_PRODUCER_FAILED. Always on with a name.
  SLUICE_PRODUCER_STOP_AFTER_ERROR = 1,
  // Also refuse an id that was stored with another body, key or tombstone mark. Each duplicate's
  // original is then read.
  SLUICE_PRODUCER_COMPARE_DUPLICATES = 2,
  // List refused records in the receipt, instead of failing their batch with SLUICE_ID_REFUSED.
  SLUICE_PRODUCER_REFUSALS_IN_RECEIPT = 4
};

typedef struct sluice_producer_options {
  size_t struct_size;
  uint32_t flags;  // SLUICE_PRODUCER_*
  // With one, a record is stored only if its publishing id is above the last that its partition
  // stored under this name. Otherwise it is confirmed as a duplicate if that id was stored, and
  // refused if not. Where retention or compaction has removed the records that would tell, it
  // counts as a duplicate.
  const char* name;
} sluice_producer_options;

typedef struct sluice_partition_receipt {
  uint32_t partition;
  uint64_t first_offset;  // The stored records have the offsets from here on.
  uint64_t stored;
  const uint64_t* duplicates;  // Their publishing ids.
  size_t duplicate_count;
  // Where the time went, from the batch's acceptance to its confirm.
  int64_t queue_ns;
  int64_t encode_ns;
  int64_t write_ns;
  int64_t flush_ns;
} sluice_partition_receipt;

enum {
  SLUICE_REFUSAL_NEVER_STORED = 0,  // Its partition has stored a higher id, and never this one.
  SLUICE_REFUSAL_OTHER_CONTENT = 1  // Only with SLUICE_PRODUCER_COMPARE_DUPLICATES.
};

// A named producer's record that is neither stored nor a duplicate. The other records of its batch
// are not affected, and the producer goes on.
typedef struct sluice_refusal {
  size_t record;  // Its place in the batch, from 0.
  uint64_t publishing_id;
  uint32_t partition;
  uint32_t reason;  // SLUICE_REFUSAL_*
} sluice_refusal;

typedef struct sluice_receipt {
  uint64_t stored;
  uint64_t duplicates;
  const sluice_partition_receipt* partitions;  // Those that the batch had records for, in order.
  size_t partition_count;
  // In the batch's order. Only with SLUICE_PRODUCER_REFUSALS_IN_RECEIPT.
  const sluice_refusal* refusals;
  size_t refusal_count;
} sluice_receipt;

typedef struct sluice_producer_marks {
  const sluice_producer_mark* marks;  // A partition that has stored nothing is left out.
  size_t count;
} sluice_producer_marks;

// These callbacks run on the engine's threads. They must be quick, and must return: no exception
// and no longjmp. A call that would wait fails there with SLUICE_IN_CALLBACK.

// Called once for each accepted batch: one at a time, in the order of a producer's appends. One of
// `error` and `receipt` is NULL, and the other is borrowed until it returns.
typedef void (*sluice_confirm_callback)(void* context, const sluice_error* error,
                                        const sluice_receipt* receipt);
typedef void (*sluice_room_callback)(void* context);

// Fails with SLUICE_READ_ONLY, or with SLUICE_IN_USE if the name has a live producer.
sluice_error* sluice_producer_new(const sluice_stream* stream,
                                  const sluice_producer_options* options,
                                  sluice_producer** producer);
// Waits for its callbacks, unless it is called from one.
void sluice_producer_free(sluice_producer* producer);

// Returns once the batch is confirmed. `receipt` may be NULL. The timeout limits only the wait for
// room in the write budget, so SLUICE_TIMED_OUT means that nothing was stored.
sluice_error* sluice_producer_append(sluice_producer* producer, sluice_batch* batch,
                                     int64_t timeout_ns, sluice_receipt** receipt);
void sluice_receipt_free(sluice_receipt* receipt);

// Returns once the batch is accepted. If it returns an error, `on_confirm` is never called.
sluice_error* sluice_producer_append_async(sluice_producer* producer, sluice_batch* batch,
                                           int64_t timeout_ns, sluice_confirm_callback on_confirm,
                                           void* context);
// As above, but never waits: fails with SLUICE_WOULD_BLOCK if the write budget is spent. It then
// calls `on_room`, which may be NULL, once when it is worth trying again: keep `context` until
// then, or until the producer is freed. It may run at the same time as `on_confirm`.
sluice_error* sluice_producer_try_append(sluice_producer* producer, sluice_batch* batch,
                                         sluice_confirm_callback on_confirm,
                                         sluice_room_callback on_room, void* context);
// Groups, compresses and checksums a large batch on this thread, which leaves little for its append
// to do. It is never needed, and a change to the batch undoes it.
sluice_error* sluice_producer_prepare(const sluice_producer* producer, sluice_batch* batch);
// Waits until no batch is on its way and their callbacks have returned. Their errors go to those.
sluice_error* sluice_producer_wait(sluice_producer* producer);

// What each partition has confirmed under this producer's name.
sluice_error* sluice_producer_get_marks(const sluice_producer* producer,
                                        sluice_producer_marks** marks);
void sluice_producer_marks_free(sluice_producer_marks* marks);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
