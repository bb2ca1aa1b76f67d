#include "perf/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace sluice::cli::perf {
namespace {

// Of the drive's rate or of one thread's time: from here on it is the limit.
constexpr double kSaturatedShare = 0.8;
constexpr double kContendedShare = 0.25;
constexpr double kNotableShare = 0.02;
// A confirm that takes no more than so many times the drive's time is the drive's doing.
constexpr double kTolerableMedian = 1.5;
constexpr double kTolerableTail = 2;

constexpr auto kStageCauses = std::to_array<std::string_view>(
    {"the producer woke late, or was held up by its previous batch",
     "they waited for the worker, for earlier writes or for a new segment",
     "grouping, compressing and checksumming", "their own write was slower than the drive's alone",
     "they waited for earlier runs and a shared fsync",
     "they waited for room in the write budget, or for an earlier callback"});
static_assert(kStageCauses.size() == kStageNames.size());

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string against_drive(std::string_view verb, double rate, double drive_rate) {
  return fmt::format("Sluice {} {} MB/s in all, {} of the {} MB/s that the drive does alone.", verb,
                     readable(rate / 1e6), percent(rate / drive_rate), readable(drive_rate / 1e6));
}

Verdict contention_verdict(std::string_view facts, const Usage& usage) {
  return {"contention",
          fmt::format("A lack of CPUs limits this. {} Its threads waited for a CPU {} of the time "
                      "that they could have run.",
                      facts, percent(usage.contention_share))};
}

}  // namespace

Verdict judge_write_rate(double rate, double rewrite_rate, double drive_rate, const Usage& usage) {
  std::string facts = against_drive("wrote", rate, drive_rate);
  if (rewrite_rate >= kNotableShare * rate) {
    facts +=
        fmt::format(" Rewrites were {} of that: try --regroup off.", percent(rewrite_rate / rate));
  }
  if (rate >= kSaturatedShare * drive_rate) return {"drive", "The drive limits this. " + facts};
  const double producer = usage.busy_share("perf-producer");
  const double worker = usage.busy_share("sluice-worker");
  if (std::max(producer, worker) >= kSaturatedShare) {
    return {
        "cpu",
        fmt::format("The CPU limits this. {} A {} was busy {} of the time, so try more {}.", facts,
                    producer > worker ? "producer" : "worker", percent(std::max(producer, worker)),
                    producer > worker ? "--producers" : "--partitions")};
  }
  if (usage.contention_share >= kContendedShare) return contention_verdict(facts, usage);
  return {"waiting",
          fmt::format("Neither the drive nor a CPU was at its limit. {} The time went to waiting "
                      "for writes and fsyncs. Larger batches, more of them in flight and a longer "
                      "run all help.",
                      facts)};
}

Verdict judge_confirm_times(const Histogram& times, const Histogram& drive_times,
                            const StagesUs& slowest_us, const Upkeep& upkeep, const Usage& usage) {
  const auto is_within = [&](double share, double factor) {
    return times.quantile_us(share) <= factor * drive_times.quantile_us(share);
  };
  const std::string facts = fmt::format(
      "A confirm took {} µs at p50 and {} at p99, where the drive alone takes {} and {}.",
      readable(times.quantile_us(0.5)), readable(times.quantile_us(0.99)),
      readable(drive_times.quantile_us(0.5)), readable(drive_times.quantile_us(0.99)));
  if (is_within(0.5, kTolerableMedian) && is_within(0.99, kTolerableTail)) {
    return {"drive", "The drive sets these times. " + facts};
  }
  if (usage.contention_share >= kContendedShare) return contention_verdict(facts, usage);
  const std::size_t stage = std::ranges::max_element(slowest_us) - slowest_us.begin();
  std::string text = fmt::format(
      "{} {} The slowest confirms spent most of their time in \"{}\": {}.",
      is_within(0.5, kTolerableMedian) ? "The drive sets the usual time, but not the tail."
                                       : "Sluice or the load adds to the drive's time.",
      facts, kStageNames[stage], kStageCauses[stage]);
  if (upkeep.rewritten_bytes > 0) text += " A rewrite shared the drive: try --regroup off.";
  if (upkeep.rolls > 0) text += fmt::format(" The stream had {}.", counted(upkeep.rolls, "roll"));
  return {"sluice", text};
}

Verdict judge_read_rate(double rate, double drive_rate, double busy_share, const Usage& usage) {
  const std::string facts = against_drive("read", rate, drive_rate);
  if (rate >= kSaturatedShare * drive_rate) return {"drive", "The drive limits this. " + facts};
  if (busy_share >= kSaturatedShare) {
    return {"cpu", fmt::format("The CPU limits this. {} The reader was busy {} of the time, with "
                               "checksums and records.",
                               facts, percent(busy_share))};
  }
  if (usage.contention_share >= kContendedShare) return contention_verdict(facts, usage);
  return {"waiting",
          fmt::format("The time that each read takes limits this, as it does when reads are few or "
                      "small. {} The reader waited {} of the time.",
                      facts, percent(1 - busy_share))};
}

Verdict judge_seek_times(const Histogram& times, const Histogram& drive_times) {
  // The index's entries, its offset map in two steps, and the chunk; and one to spare.
  constexpr double kReadsOfSeek = 5;
  const double reads = times.quantile_us(0.5) / drive_times.quantile_us(0.5);
  const std::string facts = fmt::format(
      "A seek by offset took as long as {} reads of {} µs. It makes two to four in a row.",
      readable(reads), readable(drive_times.quantile_us(0.5)));
  if (reads <= kReadsOfSeek) return {"drive", "The drive sets these times. " + facts};
  return {"sluice",
          "Sluice adds to the drive's time, as it checks and searches the index. " + facts};
}

}  // namespace sluice::cli::perf
