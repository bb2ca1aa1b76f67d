#include "perf/diagnosis.h"

#include <algorithm>

#include "perf/drive.h"

namespace sluice::cli::perf {
namespace {

void add_drive_rate(Section& section, double bytes_per_second) {
  section.figures.push_back(
      Figure::number("drive_mb_per_second", "MB/s of the drive alone", bytes_per_second / 1e6));
}

}  // namespace

Outcome<> diagnose_load(LoadResult& result, const LoadPlan& plan, const Workload& workload,
                        Durability durability, const std::filesystem::path& file) {
  constexpr std::uint64_t kMaxProbeBytes = std::uint64_t{4} << 30;
  Section& section = result.section;
  const Usage& usage = result.usage;
  const std::uint64_t body_bytes = result.measured_records * workload.size_bytes;
  const bool kept_up =
      plan.rate && result.records_per_second >= 0.9 * static_cast<double>(*plan.rate);
  if (kept_up || plan.batches_in_flight == 1) {
    WriteSchedule schedule{.batch_bytes = plan.batch_records * workload.size_bytes,
                           .max_batches = result.measured_records / plan.batch_records + 1,
                           .flushes = durability == Durability::kSync};
    if (kept_up) {
      schedule.interval = Nanoseconds(std::chrono::seconds(plan.batch_records)) /
                          static_cast<std::int64_t>(*plan.rate);
    }
    Histogram times = SLUICE_TRY(drive_write_times(file, schedule));
    if (times.count() == 0) return {};
    section.verdict = judge_confirm_times(section.latencies.front().times, times,
                                          section.stages[1].mean_us, result.upkeep, usage);
    section.latencies.push_back({"drive_us", "the drive alone", std::move(times)});
    return {};
  }
  std::error_code unknown;  // Then there seems to be room for anything.
  const std::uint64_t room_bytes =
      std::filesystem::space(file.parent_path(), unknown).available / 4;
  const double drive_rate =
      SLUICE_TRY(drive_write_rate(file, std::min({body_bytes, room_bytes, kMaxProbeBytes})));
  if (drive_rate == 0) return {};
  add_drive_rate(section, drive_rate);
  const std::uint64_t written_bytes = usage.written_bytes.value_or(0);
  const auto per_second = [&](std::uint64_t bytes) {
    return result.records_per_second * static_cast<double>(bytes) /
           static_cast<double>(result.measured_records);
  };
  const std::uint64_t all_bytes = written_bytes > 0 ? written_bytes : body_bytes;
  section.verdict = judge_write_rate(per_second(all_bytes),
                                     per_second(std::min(all_bytes, result.upkeep.rewritten_bytes)),
                                     drive_rate, usage);
  return {};
}

Outcome<> diagnose_passes(std::span<ReadPass> passes, const FilledStream& stream) {
  const double drive_rate = SLUICE_TRY(drive_read_rate(stream.segment_files()));
  if (drive_rate == 0) return {};
  for (ReadPass& pass : passes) {
    add_drive_rate(pass.section, drive_rate);
    pass.section.verdict =
        judge_read_rate(pass.bytes_per_second, drive_rate, pass.busy_share, pass.usage);
  }
  return {};
}

Outcome<> diagnose_seeks(Section& seeks, const FilledStream& stream) {
  const Histogram& by_offset = seeks.latencies.front().times;
  Histogram drive_times = SLUICE_TRY(drive_read_times(stream.segment_files(), by_offset.count()));
  if (drive_times.count() == 0) return {};
  seeks.verdict = judge_seek_times(by_offset, drive_times);
  seeks.latencies.push_back({"drive_us", "one read of the drive", std::move(drive_times)});
  return {};
}

}  // namespace sluice::cli::perf
