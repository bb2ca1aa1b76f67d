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
}

}  // namespace sluice::cli
