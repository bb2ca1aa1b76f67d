#include "cli/read_report.h"

#include <utility>

#include "cli/loss_text.h"
#include "common/console.h"
#include "common/text.h"
#include "sluice/positions.h"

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
    warn(describe(slice.loss()) + " taken back by a power cut; others will get those offsets");
  }
}

bool hint_at_names(const ReaderStats& stats, const std::vector<std::string>& unmatched_names) {
  if (stats.chunks_read == 0) return false;
  for (const std::string& name : unmatched_names) {
    warn(fmt::format(
        "--where: no record that was read had a header or field {0}; check its spelling and "
        "case, or if it is meant as text, write '{0}'",
        name));
  }
  return true;
}

Outcome<> end_with_stats(Outcome<> outcome, const ReaderStats& stats, const EngineInfo& engine,
                         std::chrono::steady_clock::time_point start) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::string line = fmt::format(
      R"({{"chunks":{},"chunks_read":{},"bloom_false_positives":{},"bytes_read":{},)"
      R"("records_matched":{},"non_json_bodies":{},"seconds":{:.6f},"simd":{},"io_backend":"{}"}})",
      stats.chunks, stats.chunks_read, stats.bloom_false_positives, stats.bytes_read,
      stats.records_matched, stats.non_json_bodies, elapsed.count(), json_string(engine.simd),
      to_string(engine.io_backend));
  if (outcome) {
    print_error_line(line);
  } else {
    outcome.error().last_line = std::move(line);
  }
  return outcome;
}

Outcome<> warn_of_positions_past_the_end(const Stream& stream, const std::string& name) {
  const StreamInfo info = SLUICE_TRY(stream.info());
  for (const auto& each : info.partitions) {
    const auto stored = stored_position(stream, name, each.partition);
    if (!stored || !*stored || (*stored)->offset <= each.next_offset) continue;
    warn(fmt::format("partition {} ends at offset {}, so '{}' will skip its next {}",
                     each.partition, each.next_offset, name,
                     counted((*stored)->offset - each.next_offset, "record")));
  }
  return {};
}

}  // namespace sluice::cli
