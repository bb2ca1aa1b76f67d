#include "cli/config_flags.h"

namespace sluice::cli {

void declare_flags(Flags& flags, ConfigChanges& config) {
  flags.value("--segment-bytes", kSize, config.segment_bytes,
              "Start a new file at this size (default 256MiB)");
  flags.value("--max-record-bytes", kSize, config.max_record_bytes,
              "The largest record, up to 64MiB (default 1MiB)");
  flags.value("--durability", kDurability, config.durability,
              "Confirm after the device's flush (default), or after the write");
  flags.value("--max-age", kDuration, config.max_age,
              "Remove records this long after their append");
  flags.value("--max-bytes", kSize, config.max_bytes,
              "Remove the oldest records of a partition that is larger");
  flags.value("--compression", kCompression, config.compression,
              "How new records are stored (default none)");
  flags.value("--regroup", kSwitch, config.regroup,
              "Rewrite small appends in the background, to filter faster (default on)");
  flags.value("--tombstone-grace", kDuration, config.tombstone_grace,
              "How long compaction keeps a tombstone (default 24h)");
  flags.value("--archive", text_syntax("URL"), config.archive,
              "Upload sealed segments to s3://BUCKET/PREFIX or file:///DIRECTORY");
  flags.value("--local-max-bytes", kSize, config.local_max_bytes,
              "Keep about this much of each partition on the disk, and the rest in the archive");
  flags.value("--local-max-age", kDuration, config.local_max_age,
              "Keep archived segments on the disk for this long after their last append");
  flags.value("--archive-delay", kDuration, config.archive_delay,
              "Seal and upload a segment once a record has waited this long (default 1h)");
}

}  // namespace sluice::cli
