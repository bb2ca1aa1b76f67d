#include "perf/perf.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>

#include "common/console.h"
#include "common/output.h"
#include "common/stop.h"
#include "common/stream_access.h"
#include "io/support/descriptor.h"
#include "perf/compare.h"
#include "perf/diagnosis.h"
#include "perf/hardware.h"
#include "perf/load.h"
#include "perf/reads.h"
#include "perf/settings.h"
#include "perf/sweep.h"

namespace sluice::cli {
namespace perf {
namespace {

namespace fs = std::filesystem;

// Holds the streams that are not kept. It is made on first use, and removed with all in it.
class ScratchDirectory {
 public:
  explicit ScratchDirectory(fs::path parent) : parent_(std::move(parent)) {}
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    if (!root_.empty()) fs::remove_all(root_, ignored);
  }

  Outcome<fs::path> path(const char* name) {
    if (root_.empty()) {
      std::string pattern = parent_ / "sluice-perf-XXXXXX";
      if (::mkdtemp(pattern.data()) == nullptr) {
        return fail("cannot make a directory in {}: {}; give a --directory on the drive to measure",
                    parent_.string(), describe_errno(errno));
      }
      root_ = pattern;
    }
    return root_ / name;
  }

 private:
  fs::path parent_;
  fs::path root_;
};

// On the drive that is measured.
fs::path working_directory(const PerfOptions& options) {
  if (!options.stream.empty()) return options.stream;
  return options.directory.empty() ? "." : options.directory;
}

class Trial {
 public:
  Trial(const PerfOptions& options, Engine engine, StreamConfig config)
      : options_(options),
        scratch_(working_directory(options)),
        engine_(std::move(engine)),
        config_(std::move(config)),
        workload_(new_workload(options)),
        path_(options.stream) {}

  Outcome<Report> run() {
    Section run = describe_run();
    const Outcome<> outcome = run_phases();
    if (!outcome && outcome.error().kind != Failure::Kind::kStopped) {
      return std::unexpected(outcome.error());
    }
    report_.complete = outcome.has_value();
    for (const std::string& notice : engine_.info().notices) keep_warning(notice);
    for (const std::string& advice : advice_on_host(working_directory(options_)))
      keep_warning(advice);
    report_.setting = {std::move(run),
                       describe_hardware(working_directory(options_), engine_.info()),
                       describe_configuration()};
    return std::move(report_);
  }

 private:
  bool runs(PerfPhase phase) const { return runs_phase(options_, phase); }

  void keep_warning(const std::string& warning) {
    if (std::ranges::count(report_.warnings, warning) == 0) report_.warnings.push_back(warning);
  }

  void warn_and_keep(const std::string& warning) {
    warn(warning);
    keep_warning(warning);
  }

  // The phase's own figures stand without it.
  void diagnose(const std::function<Outcome<>()>& measure_drive) {
    if (options_.skip_drive || stop_requested()) return;
    if (const Outcome<> measured = measure_drive(); !measured)
      warn_and_keep(measured.error().message);
  }

  Outcome<> run_phases() {
    if (!options_.beside_replay.empty()) {
      replayed_beside_ = SLUICE_TRY(FilledStream::open(engine_, options_.beside_replay));
    }
    if (options_.sweep) return run_sweep();
    const bool reads =
        runs(PerfPhase::kReplay) || runs(PerfPhase::kFilter) || runs(PerfPhase::kSeek);
    const bool appends = runs(PerfPhase::kAppend) || (reads && path_.empty());
    if (appends) SLUICE_TRY(append());
    if (runs(PerfPhase::kLive)) SLUICE_TRY(live());
    if (!reads) return {};

    const FilledStream stream = SLUICE_TRY(FilledStream::open(engine_, path_));
    if (!appends) {
      workload_ = stream.workload();
      config_ = stream.config();
      stored_bytes_ = stream.stored_bytes();
      SLUICE_TRY(check_describes(options_, workload_, config_));
    }
    return read(stream);
  }

  Outcome<> append() {
    if (path_.empty()) {
      path_ = SLUICE_TRY(scratch_.path("stream"));
    }
    ReportingStream stream = SLUICE_TRY(create(path_));
    Outcome<> filled = fill(stream);
    if (!filled && (filled.error().kind != Failure::Kind::kStopped || workload_.records == 0)) {
      // No later run could use it.
      std::ignore = stream->close();
      std::ignore = engine_.remove(path_);
    }
    return filled;
  }

  Outcome<> fill(ReportingStream& stream) {
    std::error_code unknown;  // Then there seems to be room for anything.
    const LoadPlan plan = append_plan(options_, fs::space(path_, unknown).available);
    LoadResult result = SLUICE_TRY(load("append", stream, plan));
    workload_.records = result.appended_records;
    SLUICE_TRY(workload_.store(*stream));
    const StreamInfo info = SLUICE_TRY(stream->info());
    SLUICE_TRY(close(stream));
    stored_bytes_ = add_up(info).bytes;
    appended_per_second_ = result.records_per_second;
    return finish_load(std::move(result), plan, "Append", runs(PerfPhase::kAppend));
  }

  Outcome<> live() {
    const fs::path path = SLUICE_TRY(scratch_.path("live"));
    ReportingStream stream = SLUICE_TRY(create(path));
    const LoadPlan plan = live_plan(options_, appended_per_second_);
    LoadResult result = SLUICE_TRY(load("live", stream, plan));
    SLUICE_TRY(close(stream));
    return finish_load(std::move(result), plan, "Live, at a fixed rate", true);
  }

  Outcome<> run_sweep() {
    const fs::path path = SLUICE_TRY(scratch_.path("sweep"));
    std::error_code unknown;  // Then there seems to be room for anything.
    const std::uint64_t free_bytes = fs::space(path.parent_path(), unknown).available;
    const auto run_step = [&](std::optional<std::uint64_t> rate) -> Outcome<LoadResult> {
      ReportingStream stream = SLUICE_TRY(create(path));
      LoadPlan plan = sweep_plan(options_, rate, free_bytes);
      if (replayed_beside_) plan.replayed_beside = &*replayed_beside_;
      LoadResult result = SLUICE_TRY(run_load(rate ? "sweep" : "append", *stream, workload_, plan));
      SLUICE_TRY(close(stream));
      SLUICE_TRY(engine_.remove(path));
      return result;
    };
    double top_rate = static_cast<double>(options_.rate.value_or(0));
    if (!options_.rate) {
      LoadResult full_speed = SLUICE_TRY(run_step(std::nullopt));
      top_rate = full_speed.records_per_second;
      SLUICE_TRY(finish_load(std::move(full_speed), sweep_plan(options_, std::nullopt, free_bytes),
                             "Append", true));
    }
    Section steps = SLUICE_TRY(sweep(top_rate, run_step));
    report_.results.push_back(std::move(steps));
    return stop_requested() ? stopped({}) : Outcome<>();
  }

  Outcome<> close(ReportingStream& stream) {
    Outcome<> closed = stream.close();
    for (const std::string& notice : stream->notices()) keep_warning(notice);
    return closed;
  }

  Outcome<ReportingStream> create(const fs::path& path) const {
    Result<Stream> created = engine_.create(path, config_);
    if (!created && created.error().code == ErrorCode::kAlreadyExists) {
      return fail(
          "{} exists, and perf appends only to a new stream; name another, or read this one with "
          "--only replay, filter or seek",
          path.string());
    }
    Stream stream = SLUICE_TRY(blame_arguments(std::move(created)));
    return ReportingStream(engine_, std::move(stream));
  }

  Outcome<LoadResult> load(const char* name, const ReportingStream& stream, LoadPlan plan) {
    if (replayed_beside_) plan.replayed_beside = &*replayed_beside_;
    LoadResult result = SLUICE_TRY(run_load(name, *stream, workload_, plan));
    if (plan.rate && !stop_requested() && result.records_per_second > 0 &&
        result.records_per_second < 0.9 * static_cast<double>(*plan.rate)) {
      warn_and_keep(
          fmt::format("{} reached {} of {} records/s, so its latencies are those of a backlog",
                      name, readable(result.records_per_second), *plan.rate));
    }
    return result;
  }

  Outcome<> finish_load(LoadResult result, const LoadPlan& plan, const char* title, bool reported) {
    const bool measured = !result.section.figures.empty();
    result.section.title = title;
    if (measured && reported) {
      diagnose([&]() -> Outcome<> {
        const fs::path file = SLUICE_TRY(scratch_.path("drive"));
        return diagnose_load(result, plan, workload_, config_.durability, file);
      });
      report_.results.push_back(std::move(result.section));
    }
    if (stop_requested()) return stopped({});
    if (measured) return {};
    return wrong_call("no batch was sent within --duration; raise it or --rate, or lower --batch");
  }

  Outcome<> read(const FilledStream& stream) {
    const auto keep = [&](Outcome<std::vector<ReadPass>> passes) -> Outcome<> {
      if (!passes) return std::unexpected(passes.error());
      diagnose([&] { return diagnose_passes(*passes, stream); });
      for (ReadPass& pass : *passes) report_.results.push_back(std::move(pass.section));
      return {};
    };
    if (runs(PerfPhase::kReplay)) SLUICE_TRY(keep(stream.replay()));
    if (runs(PerfPhase::kFilter) && workload_.cardinality > 0) {
      SLUICE_TRY(keep(stream.filter(filter_values(options_, workload_.cardinality))));
    }
    if (runs(PerfPhase::kSeek)) {
      Section seeks = SLUICE_TRY(stream.seek(options_.seeks));
      diagnose([&] { return diagnose_seeks(seeks, stream); });
      report_.results.push_back(std::move(seeks));
    }
    return {};
  }

  Section describe_configuration() const {
    std::error_code unknown;
    return {.key = "configuration",
            .title = "Configuration",
            .figures = {
                Figure::words("directory", "directory",
                              fs::weakly_canonical(working_directory(options_), unknown).string()),
                Figure::size("size_bytes", "record size", workload_.size_bytes),
                Figure::flag("compressible", "compressible", workload_.compressible),
                Figure::count("cardinality", "distinct tags", workload_.cardinality),
                Figure::words("arrival", "arrival",
                              workload_.arrival == Arrival::kMixed ? "mixed" : "grouped"),
                Figure::count("partitions", "partitions", config_.partitions),
                Figure::count("workers", "workers", engine_.info().cpus.size()),
                Figure::words("durability", "durability", durability_name(config_.durability)),
                Figure::words("compression", "compression", compression_name(config_.compression)),
                Figure::size("segment_bytes", "segment size", config_.segment_bytes),
                Figure::flag("regroup", "regroup", config_.regroup),
                Figure::words("beside_replay", "beside a replay of", options_.beside_replay),
                Figure::count("stream_records", "records in the stream", workload_.records),
                Figure::size("stream_bytes", "stream size", stored_bytes_)}};
  }

  const PerfOptions& options_;
  ScratchDirectory scratch_;  // Before the engine, so that it is removed after.
  Engine engine_;
  StreamConfig config_;
  Workload workload_;
  fs::path path_;
  std::optional<FilledStream> replayed_beside_;
  std::optional<double> appended_per_second_;
  std::uint64_t stored_bytes_ = 0;
  Report report_;
};

Outcome<Report> measure(const PerfOptions& options) {
  if (!options.compare.empty()) return compare(options.compare.front(), options.compare.back());
  const EngineOptions wanted = SLUICE_TRY(engine_options(options));
  StreamConfig config = SLUICE_TRY(stream_config(options));
  Engine engine = SLUICE_TRY(blame_arguments(Engine::start(wanted)));
  for (const std::string& notice : engine.info().notices) say(notice);
  return Trial(options, std::move(engine), std::move(config)).run();
}

// Before the run, so that a wrong path does not cost it. What the file holds stays until the end.
Outcome<io::Descriptor> open_html(const std::string& path) {
  if (path.empty()) return io::Descriptor();
  io::Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (file.valid()) return file;
  return fail("cannot write {}: {}; give another --html", path, describe_errno(errno));
}

Outcome<> write_html(const io::Descriptor& file, const std::string& path, const Report& report) {
  if (!file.valid()) return {};
  // A pipe has nothing to cut.
  if (::ftruncate(file.number(), 0) != 0 && errno != EINVAL) {
    return fail("cannot write {}: {}", path, describe_errno(errno));
  }
  Output output(file.number(), path);
  output.buffer() = as_html(report);
  return output.flush();
}

}  // namespace
}  // namespace perf

Outcome<> run(const PerfOptions& options) {
  SLUICE_TRY(perf::check_options(options));
  const bool html_is_new = ::access(options.html.c_str(), F_OK) != 0;
  const io::Descriptor html = SLUICE_TRY(perf::open_html(options.html));
  Outcome<perf::Report> measured = perf::measure(options);
  if (!measured && html.valid() && html_is_new) ::unlink(options.html.c_str());
  const perf::Report report = SLUICE_TRY(std::move(measured));
  const Outcome<> written = perf::write_html(html, options.html, report);
  const Outcome<> printed = print(options.json ? as_json(report) : as_text(report));
  SLUICE_TRY(written);
  SLUICE_TRY(printed);
  if (!report.complete) return stopped("stopped early; the figures are of what had been done");
  return {};
}

}  // namespace sluice::cli
