#include "perf/perf.h"

#include "cli/commands.h"
#include "cli/config_flags.h"

namespace sluice::cli {
namespace {

constexpr Syntax<PerfPhase> kPerfPhase{
    "append|live|replay|filter|seek", "append, live, replay, filter or seek",
    [](std::string_view text) {
      return choose<PerfPhase>(text, {{"append", PerfPhase::kAppend},
                                      {"live", PerfPhase::kLive},
                                      {"replay", PerfPhase::kReplay},
                                      {"filter", PerfPhase::kFilter},
                                      {"seek", PerfPhase::kSeek}});
    }};
constexpr Syntax<Arrival> kArrival{
    "mixed|grouped", "mixed or grouped", [](std::string_view text) {
      return choose<Arrival>(text, {{"mixed", Arrival::kMixed}, {"grouped", Arrival::kGrouped}});
    }};
constexpr Syntax<std::uint64_t> kPercent{
    "PERCENT", "a whole percentage such as 10", [](std::string_view text) {
      return parse_count(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
    }};

void declare_flags(Flags& flags, PerfOptions& options) {
  flags.value("STREAM", text_syntax(""), options.stream,
              "A new stream to fill and keep, or with --only a kept one to read");
  flags
      .value("--directory", text_syntax("DIR"), options.directory,
             "Where to work without a STREAM (default: the current directory)")
      .excludes("STREAM");
  flags.repeated("--only", kPerfPhase, options.only, "Only this phase. Repeats");
  flags.value("--records", kCount, options.records, "Append N records");
  flags.value("--duration", kDuration, options.duration,
              "Append for this long (with neither: 5s, or 4GB if that comes first)");
  flags.value("--warmup", kDuration, options.warmup,
              "Append unmeasured for this long first (default 500ms; none with --records)");
  flags.value("--rate", kCount, options.rate,
              "Records a second, timed from when each was due (default: full speed)");
  flags.value("--size", kSize, options.size_bytes, "Of each record: 16 to 64MiB (default 1KiB)");
  flags.toggle("--compressible", options.compressible,
               "Bodies of repeated words, not random bytes");
  flags.value("--cardinality", kCount, options.cardinality,
              "Distinct tags, or 0 for untagged records (default 100)");
  flags.value("--arrival", kArrival, options.arrival,
              "Tags at random (default), or the same one 1000 times in a row");
  flags.value("--selectivity", kPercent, options.selectivity_percent,
              "The share of the tags that the filter asks for, 1 to 100 (default: one tag)");
  flags.value("--producers", kCount, options.producers, "Threads that append (default 1)");
  flags.value("--consumers", kCount, options.consumers,
              "Live readers of every record (default 0, or 1 at a fixed rate)");
  flags.value("--batch", kCount, options.batch_records,
              "Records in each append (default: 1MiB, or 1ms of a fixed rate)");
  flags.value("--in-flight", kCount, options.batches_in_flight,
              "Unconfirmed batches of each producer (default: up to the write budget)");
  flags.toggle("--blocking", options.blocking, "Use the append that returns with its confirm")
      .excludes("--in-flight");
  flags.value("--beside-replay", text_syntax("STREAM"), options.beside_replay,
              "While appending, replay this kept stream cold, over and over");
  flags.value("--seeks", kCount, options.seeks, "By offset, and as many by time (default 200)");
  flags.value("--partitions", kPartition, options.partitions, "Of the stream (default 1)");
  flags.value("--workers", kCount, options.workers, "Of the engine (default: one for each CPU)");
  flags.value("--durability", kDurability, options.config.durability, "As for create");
  flags.value("--compression", kCompression, options.config.compression, "As for create");
  flags.value("--segment-bytes", kSize, options.config.segment_bytes, "As for create");
  flags.value("--regroup", kSwitch, options.config.regroup, "As for create");
  flags
      .toggle("--sweep", options.sweep,
              "Only raise the rate in steps of --duration (default 1s), up to the knee or just "
              "past --rate")
      .excludes("STREAM")
      .excludes("--only")
      .excludes("--records");
  flags.toggle("--skip-drive", options.skip_drive,
               "Do not measure the drive alone after each phase");
  flags
      .repeated("--compare", text_syntax("A.json B.json"), options.compare,
                "Measure nothing, and show two results of --json side by side")
      .takes_several()
      .excludes("STREAM")
      .excludes("--sweep")
      .excludes("--json");
  flags.toggle("--json", options.json, "Print JSON");
  flags.value("--html", text_syntax("FILE"), options.html, "Also write a report with plots");
}

}  // namespace

Command perf_command() {
  return make_command<PerfOptions>(
      "perf", "Measure rates, latencies and filtering on this machine",
      "--directory /mnt/nvme --size 100 --rate 500000 --html report.html", declare_flags, run);
}

}  // namespace sluice::cli
