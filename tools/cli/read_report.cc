#include "cli/read_report.h"

#include <utility>

#include "cli/loss_text.h"
#include "common/console.h"
#include "common/text.h"

namespace sluice::cli {

Outcome<Slice> advise_on_damage(Result<Slice> slice, bool skip_damaged) {
  if (!slice && slice.error().code == ErrorCode::kDamaged && !skip_damaged) {
    return fail("{} (--skip-damaged reads the rest)", slice.error().message);
  }
  return slice;
}

void warn_of_loss(const Slice& slice) {
  if (slice.kind() == Slice::Kind::kExpired) {
    warn(describe(slice.loss()) + " expired before this read came to them");
  } else if (slice.kind() == Slice::Kind::kDamaged) {
    warn(describe(slice.loss()) + " skipped as damaged");
  } else if (slice.kind() == Slice::Kind::kRewound) {
    warn(describe(slice.loss()) +
         " taken back by a truncation, a restore or a power cut; others will get those offsets");
  } else if (slice.kind() == Slice::Kind::kDeletionsMissed) {
    warn(fmt::format(
        "partition {}: tombstones expired before this read came to them, so keys that were read "
        "earlier may have been deleted",
        slice.partition()));
  }
}

void warn_of_slips(const std::vector<std::string>& unmatched_names,
                   const std::vector<std::string>& type_hints) {
  for (const std::string& name : unmatched_names) {
    warn(fmt::format(
        "--where: no record that was read had a header or field {0}; check its spelling and "
        "case, or if it is meant as text, write '{0}'",
        name));
  }
  for (const std::string& hint : type_hints) warn("--where: " + hint);
}

Outcome<> end_with_stats(Outcome<> outcome, const ReaderStats& stats, const EngineInfo& engine,
                         std::chrono::steady_clock::time_point start) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::string line = fmt::format(
      R"({{"chunks":{},"chunks_read":{},"bloom_false_positives":{},"bytes_read":{},)"
      R"("records_matched":{},"non_json_bodies":{},"remote_requests":{},"remote_bytes":{},)"
      R"("seconds":{:.6f},"simd":{},"io_backend":"{}"}})",
      stats.chunks, stats.chunks_read, stats.bloom_false_positives, stats.bytes_read,
      stats.records_matched, stats.non_json_bodies, stats.remote_requests, stats.remote_bytes,
      elapsed.count(), json_string(engine.simd), to_string(engine.io_backend));
  if (outcome) {
    print_error_line(line);
  } else {
    outcome.error().last_line = std::move(line);
  }
  return outcome;
}

}  // namespace sluice::cli
