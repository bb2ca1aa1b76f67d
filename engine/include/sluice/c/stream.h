// Part of sluice/c.h, which has the rules: engines and streams.
#pragma once

#include "common.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Engines: the threads and memory that streams share. Any number of callers at once. ---------

enum { SLUICE_BACKEND_AUTO = 0, SLUICE_BACKEND_IO_URING = 1, SLUICE_BACKEND_POSIX = 2 };

// What other processes may have a stream's writer do for them, if they may write its files.
enum {
  SLUICE_GUESTS_NONE = 0,
  SLUICE_GUESTS_ADMINISTER = 1,  // Alter, trim, apply retention, compact, archive and erase.
  SLUICE_GUESTS_ALL = 2          // Also append, and remove the stream.
};
enum { SLUICE_GUEST_ALTERED = 0, SLUICE_GUEST_REMOVED = 1 };
// Called on a thread of the engine's, before the guest is answered. After SLUICE_GUEST_REMOVED the
// stream is closed. It must not close or free that stream.
typedef void (*sluice_guest_callback)(void* context, const char* directory, uint32_t change);

struct sluice_stores;

// Each file system that has streams gets its own threads and budgets. The figures are for each.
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
  int64_t regroup_delay_ms;        // How long small writes with tags wait to be regrouped: 5,000.
  int64_t key_table_bytes;         // For conditions on keys: 64 MiB.
  int64_t scrub_bytes_per_second;  // In the background, for all streams: 8 MiB.
  int64_t scrub_interval_ms;       // Between two passes over a stream: 24 hours.
  uint32_t guest_rights;           // SLUICE_GUESTS_*
  sluice_guest_callback on_guest_change;
  void* guest_context;
  // For archives other than file:/// ones, such as sluice_s3_stores() of <sluice/c/s3.h>.
  const struct sluice_stores* stores;
  uint64_t upload_bytes_per_second;  // In the background, for each stream: 64 MiB.
  int64_t archive_cache_bytes;       // 64 MiB.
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
  SLUICE_OPEN_BRIEFLY = 4,
  // If the stream has a writer that grants SLUICE_GUESTS_ADMINISTER, or SLUICE_GUESTS_ALL, have it
  // make this handle's changes instead of failing with SLUICE_IN_USE.
  SLUICE_OPEN_GUEST_ADMINISTER = 8,
  SLUICE_OPEN_GUEST_ALL = 16,
  SLUICE_OPEN_SCRUB = 32  // Scrub it even though it is read-only.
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
  uint64_t first_offset;     // At which each partition starts, when the stream is created.
  sluice_bytes archive;      // The URL that sealed segments are uploaded to. None.
  uint64_t local_max_bytes;  // Of each partition, whose archived segments then leave the disk.
  int64_t local_max_age_ns;  // They also leave it this long after their last append.
  int64_t archive_delay_ns;  // How long a record waits for its segment to fill: 1 hour.
} sluice_stream_config;

// How much of a partition is on the disk, and how much in the archive. Some may be in both.
typedef struct sluice_partition_tiers {
  uint64_t local_bytes;
  uint64_t archived_bytes;
  uint64_t archived_offset;  // Every record before this has been uploaded.
} sluice_partition_tiers;

typedef struct sluice_partition_info {
  uint64_t first_offset;
  uint64_t next_offset;
  uint64_t records;
  uint64_t bytes;
  uint64_t segments;
} sluice_partition_info;

// The token of a mark that a truncation has taken back to a record whose token was not stored.
#define SLUICE_LOST_TOKEN UINT64_MAX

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
  const char* directory;                // As it was given.
  int is_guest;                         // 1 if another process writes the stream for this handle.
  const sluice_partition_tiers* tiers;  // One for each partition.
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
// Both in one. With a NULL `if_missing`, it creates nothing.
sluice_error* sluice_stream_open_with(const sluice_engine* engine, const char* directory,
                                      uint32_t flags, const sluice_stream_config* if_missing,
                                      sluice_stream** stream);
// Deletes a stream. Fails with SLUICE_NOT_FOUND, or with SLUICE_IN_USE if it has a writer that does
// not grant SLUICE_GUESTS_ALL.
sluice_error* sluice_stream_remove(const sluice_engine* engine, const char* directory);
// Waits for the accepted batches, flushes, and lets another writer in. Later appends fail with
// SLUICE_CLOSED. The handle still has to be freed.
sluice_error* sluice_stream_close(sluice_stream* stream);
// The stream closes, with no report of an error, once its producers and consumers are freed too.
void sluice_stream_free(sluice_stream* stream);

sluice_error* sluice_stream_describe(const sluice_stream* stream, sluice_stream_info** info);
void sluice_stream_info_free(sluice_stream_info* info);

// The partition has the offsets from `first` up to but not including `next`. It reads no record.
sluice_error* sluice_stream_offsets(const sluice_stream* stream, uint32_t partition,
                                    uint64_t* first, uint64_t* next);

// Where a record with this key goes. Fails if the stream has binding keys and this is none of them.
sluice_error* sluice_stream_route(const sluice_stream* stream, const char* key, size_t key_size,
                                  uint32_t* partition);

// How many records max_age_ns and max_bytes would remove now, after sluice_stream_alter with this.
sluice_error* sluice_stream_would_remove(const sluice_stream* stream,
                                         const sluice_stream_config* config, uint64_t* records);

// These four, and those of c/admin.h that change records, fail with SLUICE_READ_ONLY on a read-only
// stream.

// Replaces the whole config, durably; fields that are later than the caller's struct stay as they
// are. The partitions, binding keys, first offset and SLUICE_STREAM_COMPACT cannot change.
sluice_error* sluice_stream_alter(sluice_stream* stream, const sluice_stream_config* config);
// Likewise, but fails with SLUICE_CONFLICT unless the config is still `expected`.
sluice_error* sluice_stream_alter_if(sluice_stream* stream, const sluice_stream_config* config,
                                     const sluice_stream_config* expected);
// Removes the partition's records before `before_offset`, for good. Fails past its end.
sluice_error* sluice_stream_trim(sluice_stream* stream, uint32_t partition, uint64_t before_offset);
// Applies max_age_ns and max_bytes now, without waiting for the background to.
sluice_error* sluice_stream_apply_retention(sluice_stream* stream);
// Regroups now, and on a compacted stream drops what is superseded. `dropped` may be NULL.
sluice_error* sluice_stream_compact(sluice_stream* stream, uint64_t* dropped);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
