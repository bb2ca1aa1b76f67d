#include "engine/c/handles.h"

namespace sluice::c {
namespace {

OnProgress progress_through(sluice_progress_callback on_progress, void* context) {
  if (on_progress == nullptr) return {};
  return [=](std::uint64_t bytes) { return on_progress(context, bytes) == 1; };
}

void give_totals(sluice_backup_totals* wanted, const BackupTotals& totals) {
  if (wanted == nullptr) return;
  write_struct(wanted, "totals",
               {.bytes = totals.bytes,
                .copied_bytes = totals.copied_bytes,
                .damaged_records = totals.damaged_records});
}

struct OwnedVerification : sluice_verification {
  explicit OwnedVerification(Verification the_found)
      : sluice_verification(), found(std::move(the_found)), lines(pointers_to(found.warnings)) {
    for (const auto& [loss, file] : found.damage) {
      items.push_back(
          {loss.partition, {loss.first_offset, loss.end_offset, loss.records}, file.c_str()});
    }
    records = found.records;
    bytes = found.bytes;
    damage = items.data();
    damage_count = items.size();
    warnings = lines.data();
    warning_count = lines.size();
  }
  const Verification found;
  const std::vector<const char*> lines;
  std::vector<sluice_damage> items;
};

struct OwnedMetrics : sluice_metrics {
  explicit OwnedMetrics(const std::vector<PartitionMetrics>& all) : sluice_metrics() {
    buckets.reserve(all.size());
    items.reserve(all.size());
    for (const PartitionMetrics& each : all) {
      std::vector<sluice_latency_bucket>& latency = buckets.emplace_back();
      for (const auto& [below, count] : each.confirm_latency.buckets) {
        latency.push_back({below.count(), count});
      }
      items.push_back({each.records_in, each.bytes_in, each.duplicates, each.untagged_records,
                       latency.data(), latency.size(), each.confirm_latency.sum.count(),
                       each.records_out, each.bytes_out, each.chunks_skipped,
                       each.bloom_false_positives, each.lag.records, each.lag.age.count(),
                       each.lag.expired_records, each.segments_begun, each.rewritten_bytes,
                       each.scrubbed_bytes, each.damaged_records});
      pointers.push_back(&items.back());
    }
    partitions = pointers.data();
    partition_count = pointers.size();
  }
  std::vector<std::vector<sluice_latency_bucket>> buckets;
  std::vector<sluice_partition_metrics> items;
  std::vector<const sluice_partition_metrics*> pointers;
};

std::optional<std::uint64_t> copy_unless_zero(std::uint64_t id) {
  return id == 0 ? std::nullopt : std::optional(id);
}

}  // namespace

extern "C" {

sluice_error* sluice_stream_truncate(sluice_stream* stream, uint32_t partition,
                                     uint64_t from_offset) {
  return guarded([&] { value_of(stream_of(stream).truncate(partition, from_offset)); });
}

sluice_error* sluice_stream_start_at(sluice_stream* stream, uint32_t partition, uint64_t offset) {
  return guarded([&] { value_of(stream_of(stream).start_at(partition, offset)); });
}

sluice_error* sluice_stream_compact_with(sluice_stream* stream,
                                         sluice_progress_callback on_progress, void* context,
                                         uint64_t* dropped) {
  return guarded([&] {
    const std::uint64_t records =
        value_of(stream_of(stream).compact(progress_through(on_progress, context)));
    if (dropped) *dropped = records;
  });
}

sluice_error* sluice_stream_erase(sluice_stream* stream, const sluice_reader_options* which,
                                  uint32_t flags, sluice_progress_callback on_progress,
                                  void* context, uint64_t* records) {
  return guarded([&] {
    check_flags(flags, SLUICE_ERASE_DRY_RUN, "the call");
    if (has_range_or_order(which)) refuse("an erasure", "takes only a filter and partitions");
    const ReaderOptions reading = from_c(which);
    const std::uint64_t count = value_of(
        stream_of(stream).erase(reading.filter, {reading.partitions, flags == SLUICE_ERASE_DRY_RUN,
                                                 progress_through(on_progress, context)}));
    if (records) *records = count;
  });
}

sluice_error* sluice_stream_verify(const sluice_stream* stream,
                                   sluice_progress_callback on_progress, void* context,
                                   sluice_verification** verification) {
  return guarded_new(verification, [&] {
    return std::make_unique<OwnedVerification>(
        value_of(stream_of(stream).verify(progress_through(on_progress, context))));
  });
}

void sluice_verification_free(sluice_verification* verification) {
  delete static_cast<OwnedVerification*>(verification);
}

sluice_error* sluice_stream_backup(const sluice_stream* stream, const char* directory,
                                   uint32_t flags, sluice_progress_callback on_progress,
                                   void* context, sluice_backup_totals* totals) {
  return guarded([&] {
    check_flags(flags, SLUICE_BACKUP_KEEP_DAMAGED | SLUICE_BACKUP_LOCAL_ONLY, "the call");
    const BackupOptions options{(flags & SLUICE_BACKUP_KEEP_DAMAGED) != 0,
                                progress_through(on_progress, context),
                                (flags & SLUICE_BACKUP_LOCAL_ONLY) != 0};
    give_totals(totals,
                value_of(stream_of(stream).backup(text_of(directory, "directory"), options)));
  });
}

sluice_error* sluice_stream_restore(const sluice_engine* engine, const char* backup,
                                    const char* directory, sluice_progress_callback on_progress,
                                    void* context, sluice_backup_totals* totals) {
  return guarded([&] {
    give_totals(totals, value_of(engine_of(engine).restore(
                            text_of(backup, "backup"), text_of(directory, "directory"),
                            progress_through(on_progress, context))));
  });
}

sluice_error* sluice_stream_archive(sluice_stream* stream, uint32_t flags, uint64_t drop_copy,
                                    sluice_progress_callback on_progress, void* context,
                                    uint64_t* uploaded_bytes) {
  return guarded([&] {
    check_flags(flags, SLUICE_ARCHIVE_NO_SEAL, "the call");
    const std::uint64_t bytes = value_of(stream_of(stream).archive(
        {flags == 0, copy_unless_zero(drop_copy), progress_through(on_progress, context)}));
    if (uploaded_bytes) *uploaded_bytes = bytes;
  });
}

sluice_error* sluice_stream_archive_copies(const sluice_stream* stream,
                                           sluice_archive_copy_callback on_copy, void* context) {
  return guarded([&] {
    if (!on_copy) refuse("on_copy", "is NULL");
    for (const ArchiveCopy& copy : value_of(stream_of(stream).archive_copies())) {
      on_copy(context, copy.id, copy.directory.c_str(), copy.written.time_since_epoch().count(),
              copy.is_this_one ? 1 : 0);
    }
  });
}

sluice_error* sluice_stream_restore_archive(const sluice_engine* engine, const char* url,
                                            const char* directory, uint64_t copy,
                                            sluice_progress_callback on_progress, void* context,
                                            sluice_backup_totals* totals) {
  return guarded([&] {
    give_totals(totals, value_of(engine_of(engine).restore_archive(
                            text_of(url, "url"), text_of(directory, "directory"),
                            copy_unless_zero(copy), progress_through(on_progress, context))));
  });
}

sluice_error* sluice_stream_metrics(const sluice_stream* stream, sluice_metrics** metrics) {
  return guarded_new(metrics, [&] {
    return std::make_unique<OwnedMetrics>(value_of(sluice::metrics(stream_of(stream))));
  });
}

void sluice_metrics_free(sluice_metrics* metrics) { delete static_cast<OwnedMetrics*>(metrics); }

}  // extern "C"
}  // namespace sluice::c
