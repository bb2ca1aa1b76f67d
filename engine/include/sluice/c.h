// Sluice for C99, older C++, and any language that can call C. Start at sluice_engine_start.
//
// Errors. A call that can fail returns NULL, or a sluice_error for the caller to free. It then sets
// the pointer that it would have returned to NULL. Beside the codes that each call names, any can
// give SLUICE_INVALID_ARGUMENT (as for a NULL that is not allowed) and SLUICE_NO_RESOURCES, and any
// that touches files the codes for that. No exception leaves a call.
//
// Ownership. Arguments are borrowed only until the call returns. What a call returns through a
// pointer to a pointer is the caller's, to give to its _free function once; those accept NULL.
// Everything may be freed in any order. Nothing may be used in a forked child.
//
// Structs. One that begins with `struct_size` is the caller's to make: fill it with zeros, set that
// to its sizeof, and set what is wanted. Zero is each field's default, and NULL stands for options
// that are all default. Later releases add fields only at the end of these structs and of those
// that have a _free function, and change no other, so a program need not be built again.
//
// Threads. Each handle's section says who may call it. No handle is tied to a thread, and none may
// be freed during another call on it. Results never change, so any thread may read them.
// Times are nanoseconds since the Unix epoch.
#pragma once

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sluice_engine sluice_engine;
typedef struct sluice_stream sluice_stream;
typedef struct sluice_batch sluice_batch;
typedef struct sluice_producer sluice_producer;
typedef struct sluice_reader sluice_reader;
typedef struct sluice_consumer sluice_consumer;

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
  SLUICE_ID_REFUSED = 18        // See sluice_refusal. The rest of the batch is confirmed.
};

typedef struct sluice_error {
  int32_t code;          // Later releases may add codes.
  int32_t system_error;  // The errno behind it, or 0.
  const char* message;   // One line of UTF-8 that names the cause and what to do.
} sluice_error;

void sluice_error_free(sluice_error* error);

// ---- Engines: the threads and memory that streams share. Any number of callers at once. ---------

enum { SLUICE_BACKEND_AUTO = 0, SLUICE_BACKEND_IO_URING = 1, SLUICE_BACKEND_POSIX = 2 };

typedef struct sluice_engine_options {
  size_t struct_size;
  // One worker is pinned to each. Default: all that this thread may run on, but no more than the
  // CPU quota of its cgroup, rounded up.
  const int32_t* cpus;
  size_t cpu_count;
  uint32_t io_backend;
  uint64_t write_budget_bytes;        // Accepted and not confirmed: 32 MiB.
  int64_t read_budget_bytes;          // Read ahead by all readers: 64 MiB.
  int64_t cache_bytes;                // The newest writes, for their readers: 32 MiB.
  int64_t flush_interval_ms;          // For SLUICE_DURABILITY_WRITTEN: 200.
  uint64_t rewrite_bytes_per_second;  // In the background, for each stream: 64 MiB.
  uint64_t compaction_memory_bytes;   // 64 MiB.
  // About half of this many descriptors are kept open. Default, and at most: RLIMIT_NOFILE.
  uint64_t descriptor_limit;
} sluice_engine_options;

typedef struct sluice_engine_info {
  uint32_t io_backend;  // Never SLUICE_BACKEND_AUTO.
  const char* simd;     // Such as "AVX2".
  const int32_t* cpus;
  size_t cpu_count;
  const char* const* notices;  // Each fallback that was taken, for the host's log.
  size_t notice_count;
} sluice_engine_info;

// Fails with SLUICE_UNSUPPORTED if io_uring is asked for and the kernel refuses it.
sluice_error* sluice_engine_start(const sluice_engine_options* options, sluice_engine** engine);
// Its threads stop once all that was made from it is freed too.
void sluice_engine_free(sluice_engine* engine);

// What the engine chose on this host.
sluice_error* sluice_engine_describe(const sluice_engine* engine, sluice_engine_info** info);
void sluice_engine_info_free(sluice_engine_info* info);

// ---- Streams. Any number of callers at once. ----------------------------------------------------

enum {
  SLUICE_DURABILITY_SYNC = 0,    // A confirm follows the device's flush.
  SLUICE_DURABILITY_WRITTEN = 1  // It follows the write, so a power cut can undo it.
};
enum { SLUICE_COMPRESSION_NONE = 0, SLUICE_COMPRESSION_LZ4 = 1, SLUICE_COMPRESSION_ZSTD = 2 };
enum {
  SLUICE_STREAM_COMPACT = 1,    // Keep only the newest record of each key.
  SLUICE_STREAM_NO_REGROUP = 2  // Do not rewrite small appends in the background.
};
enum {
  // Takes no lock and writes nothing, so it works beside a writer in any process.
  SLUICE_OPEN_READ_ONLY = 1,
  // The background removes nothing, by retention or compaction, until sluice_stream_alter has
  // succeeded. For a host that opens a stream to correct its limits.
  SLUICE_OPEN_HOLD_UPKEEP = 2,
  // The caller will close the stream in a moment, so another writer that opens it meanwhile waits
  // for up to 10 s instead of failing with SLUICE_IN_USE.
  SLUICE_OPEN_BRIEFLY = 4
};

typedef struct sluice_metadata {
  sluice_bytes name;
  sluice_bytes value;
} sluice_metadata;

typedef struct sluice_stream_config {
  size_t struct_size;
  uint32_t flags;       // SLUICE_STREAM_*
  uint32_t partitions;  // 1.
  uint32_t durability;
  uint32_t compression;
  const sluice_bytes* binding_keys;  // One partition for each, taking the records with that key.
  size_t binding_key_count;
  uint64_t segment_bytes;           // 256 MiB.
  uint64_t max_record_bytes;        // The largest body: 1 MiB.
  int64_t max_age_ns;               // Records expire this long after their append. No limit.
  uint64_t max_bytes;               // Of each partition, whose oldest records then go. No limit.
  int64_t tombstone_grace_ns;       // How long compaction keeps a tombstone: 24 hours.
  const sluice_metadata* metadata;  // The host's own notes, each with another name.
  size_t metadata_count;
} sluice_stream_config;

typedef struct sluice_partition_info {
  uint64_t first_offset;
  uint64_t next_offset;
  uint64_t records;
  uint64_t bytes;
  uint64_t segments;
} sluice_partition_info;

// The last record that one partition stored from a named producer.
typedef struct sluice_producer_mark {
  sluice_bytes name;
  uint32_t partition;
  uint64_t publishing_id;
  uint64_t token;
} sluice_producer_mark;

typedef struct sluice_stream_info {
  uint64_t id;
  const sluice_stream_config* config;  // Its struct_size is 0: set that in a copy, to alter it.
  const sluice_partition_info* partitions;
  size_t partition_count;
  const sluice_producer_mark* producers;
  size_t producer_count;
  const char* const* notices;  // Recoveries, fallbacks and faults, for the host's log.
  size_t notice_count;
} sluice_stream_info;

// Makes `directory` with its parents, and opens it for writing. Fails with SLUICE_ALREADY_EXISTS
// unless it is missing or empty.
sluice_error* sluice_stream_create(const sluice_engine* engine, const char* directory,
                                   const sluice_stream_config* config, sluice_stream** stream);
// `flags` are SLUICE_OPEN_*. Recovers from a crash if there was one. Fails with SLUICE_NOT_FOUND,
// or with SLUICE_IN_USE if the stream has a writer.
sluice_error* sluice_stream_open(const sluice_engine* engine, const char* directory, uint32_t flags,
                                 sluice_stream** stream);
// Opens it for writing, as above, or creates it if it is missing. One that exists keeps its config.
sluice_error* sluice_stream_open_or_create(const sluice_engine* engine, const char* directory,
                                           const sluice_stream_config* config,
                                           sluice_stream** stream);
// Deletes a stream. Fails with SLUICE_NOT_FOUND, or with SLUICE_IN_USE if it has a writer.
sluice_error* sluice_stream_remove(const sluice_engine* engine, const char* directory);
// Waits for the accepted batches, flushes, and lets another writer in. Later appends fail with
// SLUICE_CLOSED. The handle still has to be freed.
sluice_error* sluice_stream_close(sluice_stream* stream);
// The stream closes, with no report of an error, once its producers and consumers are freed too.
void sluice_stream_free(sluice_stream* stream);

sluice_error* sluice_stream_describe(const sluice_stream* stream, sluice_stream_info** info);
void sluice_stream_info_free(sluice_stream_info* info);

// Where a record with this key goes. Fails if the stream has binding keys and this is none of them.
sluice_error* sluice_stream_route(const sluice_stream* stream, const char* key, size_t key_size,
                                  uint32_t* partition);

// How many records max_age_ns and max_bytes would remove now, after sluice_stream_alter with this.
sluice_error* sluice_stream_would_remove(const sluice_stream* stream,
                                         const sluice_stream_config* config, uint64_t* records);

// These four fail with SLUICE_READ_ONLY unless the stream is open for writing.

// Replaces the whole config, durably; fields that are later than the caller's struct stay as they
// are. The partitions, binding keys and SLUICE_STREAM_COMPACT cannot change.
sluice_error* sluice_stream_alter(sluice_stream* stream, const sluice_stream_config* config);
// Removes the partition's records before `before_offset`, for good. Fails past its end.
sluice_error* sluice_stream_trim(sluice_stream* stream, uint32_t partition, uint64_t before_offset);
// Applies max_age_ns and max_bytes now, without waiting for the background to.
sluice_error* sluice_stream_apply_retention(sluice_stream* stream);
// Regroups now, and on a compacted stream drops what is superseded. `dropped` may be NULL.
sluice_error* sluice_stream_compact(sluice_stream* stream, uint64_t* dropped);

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
  SLUICE_RECORD_HAS_PARTITION = 16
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
} sluice_record;

sluice_error* sluice_batch_new(sluice_batch** batch);
void sluice_batch_free(sluice_batch* batch);

// Copies the record in. Fails with SLUICE_LIMIT_EXCEEDED, and after any failure is as it was.
sluice_error* sluice_batch_add(sluice_batch* batch, const sluice_record* record);
// These take NULL for an empty batch. About 1 MiB for each partition filters and writes best.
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
// Waits until no batch is on its way and their callbacks have returned. Their errors go to those.
sluice_error* sluice_producer_wait(sluice_producer* producer);

// What each partition has confirmed under this producer's name.
sluice_error* sluice_producer_get_marks(const sluice_producer* producer,
                                        sluice_producer_marks** marks);
void sluice_producer_marks_free(sluice_producer_marks* marks);

// ---- Slices: the steps of a reader or consumer. Any number of callers at once. ------------------

// A place between two records of a partition. Store it whole. To resume after one record of a
// slice, take the slice's position with that record's offset plus 1.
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
  SLUICE_READ_HAS_UNTIL = 16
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
  // `all_tags`, a time from `since_ns` up to but not including `until_ns`, and `where` true.
  const sluice_bytes* any_tag;
  size_t any_tag_count;
  const sluice_bytes* all_tags;
  size_t all_tags_count;
  int64_t since_ns;
  int64_t until_ns;
  const char* where;  // SQL, such as "region = 'APAC' AND data.amount > 100".
} sluice_reader_options;

typedef struct sluice_reader_stats {
  size_t struct_size;  // The only field that the caller sets.
  uint64_t chunks;     // Passed, read or not, but for segments that are too early to open.
  uint64_t chunks_read;
  uint64_t bloom_false_positives;
  uint64_t bytes_read;
  uint64_t records_matched;
  uint64_t non_json_bodies;  // In which `where` looked for a field.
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
