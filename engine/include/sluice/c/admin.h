// Part of sluice/c.h, which has the rules: truncation, erasure, checks, backups and metrics. Any
// number of callers at once.
#pragma once

#include "reader.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Changing records ---------------------------------------------------------------------------

// Removes the partition's records from `from_offset` on, durably and in one step. Producers' ids go
// back with it, and readers that were past it get SLUICE_SLICE_REWOUND. Fails outside the
// partition's offsets or among records that have been compacted, and for a guest.
sluice_error* sluice_stream_truncate(sluice_stream* stream, uint32_t partition,
                                     uint64_t from_offset);
// Has the next record of a partition that is new, or trimmed to its end, get this later offset.
sluice_error* sluice_stream_start_at(sluice_stream* stream, uint32_t partition, uint64_t offset);
// As sluice_stream_compact.
sluice_error* sluice_stream_compact_with(sluice_stream* stream,
                                         sluice_progress_callback on_progress, void* context,
                                         uint64_t* dropped);

enum { SLUICE_ERASE_DRY_RUN = 1 };  // Only count. This works on a read-only stream too.

// Removes from every file the records that pass the filter of `which`, in its partitions. The
// others keep their offsets. If it fails, some may be gone: call it again. `records` may be NULL.
sluice_error* sluice_stream_erase(sluice_stream* stream, const sluice_reader_options* which,
                                  uint32_t flags, sluice_progress_callback on_progress,
                                  void* context, uint64_t* records);

// ---- Checks and backups -------------------------------------------------------------------------

typedef struct sluice_damage {
  uint32_t partition;
  sluice_loss loss;
  const char* file;
} sluice_damage;

typedef struct sluice_verification {
  uint64_t records;  // Intact ones.
  uint64_t bytes;
  const sluice_damage* damage;
  size_t damage_count;
  const char* const* warnings;  // Faults that cost no record.
  size_t warning_count;
} sluice_verification;

// Reads and checks every stored byte, and changes no file. Damage is a result, not an error.
sluice_error* sluice_stream_verify(const sluice_stream* stream,
                                   sluice_progress_callback on_progress, void* context,
                                   sluice_verification** verification);
void sluice_verification_free(sluice_verification* verification);

enum {
  // Copy damaged records as they are, instead of failing with SLUICE_DAMAGED.
  SLUICE_BACKUP_KEEP_DAMAGED = 1,
  // Fetch no segment that has left the disk. The backup then needs the archive for those.
  SLUICE_BACKUP_LOCAL_ONLY = 2
};

typedef struct sluice_backup_totals {
  size_t struct_size;     // The only field that the caller sets.
  uint64_t bytes;         // Of the segments that the backup holds.
  uint64_t copied_bytes;  // By this call.
  uint64_t damaged_records;
} sluice_backup_totals;

// Makes `directory` a backup of all that was confirmed before this call. It works beside a writer,
// copies only what is new, and if it fails leaves the earlier backup whole. `totals` may be NULL.
sluice_error* sluice_stream_backup(const sluice_stream* stream, const char* directory,
                                   uint32_t flags, sluice_progress_callback on_progress,
                                   void* context, sluice_backup_totals* totals);
// Makes `directory`, which is missing or empty, the stream that was saved in `backup`.
sluice_error* sluice_stream_restore(const sluice_engine* engine, const char* backup,
                                    const char* directory, sluice_progress_callback on_progress,
                                    void* context, sluice_backup_totals* totals);

// ---- Archives -----------------------------------------------------------------------------------

enum { SLUICE_ARCHIVE_NO_SEAL = 1 };  // Do only what the background would have done by now.

// Brings the archive up to date, now. Unless `drop_copy` is 0, it is the id of another copy that is
// gone for good, and what only that one needs is deleted. `uploaded_bytes` may be NULL.
sluice_error* sluice_stream_archive(sluice_stream* stream, uint32_t flags, uint64_t drop_copy,
                                    sluice_progress_callback on_progress, void* context,
                                    uint64_t* uploaded_bytes);

// Is told of a directory that uses the archive, and of when it last wrote there.
typedef void (*sluice_archive_copy_callback)(void* context, uint64_t id, const char* directory,
                                             int64_t written_ns, int is_this_one);
sluice_error* sluice_stream_archive_copies(const sluice_stream* stream,
                                           sluice_archive_copy_callback on_copy, void* context);

// Makes `directory` a copy of the stream that is archived at `url`, and fetches no record. If that
// fails with SLUICE_CONFLICT, `copy` chooses among those that the message names. Otherwise it is 0.
sluice_error* sluice_stream_restore_archive(const sluice_engine* engine, const char* url,
                                            const char* directory, uint64_t copy,
                                            sluice_progress_callback on_progress, void* context,
                                            sluice_backup_totals* totals);

// ---- Metrics ------------------------------------------------------------------------------------

typedef struct sluice_latency_bucket {
  int64_t below_ns;  // The last bucket's is INT64_MAX.
  uint64_t count;    // Of those that no earlier bucket has.
} sluice_latency_bucket;

// The counts are of what was done through this stream since it was opened. Later releases add
// fields at the end.
typedef struct sluice_partition_metrics {
  uint64_t records_in;
  uint64_t bytes_in;  // Of bodies, as is bytes_out.
  uint64_t duplicates;
  uint64_t untagged_records;
  const sluice_latency_bucket* confirm_latency;  // From a batch's acceptance to its confirm.
  size_t confirm_latency_count;
  int64_t confirm_latency_sum_ns;
  uint64_t records_out;
  uint64_t bytes_out;
  uint64_t chunks_skipped;
  uint64_t bloom_false_positives;
  // The greatest of each among the named consumers.
  uint64_t lag_records;
  int64_t lag_ns;
  uint64_t expired_records;
  uint64_t segments_begun;
  uint64_t rewritten_bytes;
  uint64_t scrubbed_bytes;
  uint64_t damaged_records;  // That the scrub could not read.
} sluice_partition_metrics;

typedef struct sluice_metrics {
  const sluice_partition_metrics* const* partitions;  // In order.
  size_t partition_count;
} sluice_metrics;

sluice_error* sluice_stream_metrics(const sluice_stream* stream, sluice_metrics** metrics);
void sluice_metrics_free(sluice_metrics* metrics);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
