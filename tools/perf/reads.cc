#include "perf/reads.h"

#include <fcntl.h>

#include <algorithm>
#include <iterator>
#include <random>

#include "common/console.h"
#include "common/stop.h"
#include "io/support/descriptor.h"
#include "perf/hardware.h"

namespace sluice::cli::perf {
namespace {

std::unexpected<Failure> stopped_reading() { return stopped("stopped before the reads were done"); }

void add_slice(Tally& tally, const Slice& slice) {
  for (const RecordView& record : slice) {
    tally.add(Stamp::of(record.body()).sequence, record.body().size());
  }
}

Outcome<ReadPass> timed_pass(const Stream& stream, const std::string& name, const Filter& filter,
                             const Tally& expected) {
  UsageMeter meter(drive_under(stream.path()));
  const Nanoseconds cpu_before = process_cpu_time();
  const Clock::time_point start = Clock::now();
  Reader reader = SLUICE_TRY(stream.reader({.filter = filter, .follow = false}));
  Tally found;
  for (std::chrono::seconds next_line{1};;) {
    if (stop_requested()) return stopped_reading();
    const Slice slice = SLUICE_TRY(reader.next());
    if (slice.caught_up()) break;
    add_slice(found, slice);
    if (Clock::now() - start < next_line) continue;
    print_error_line(fmt::format("{} {:3} s: {} of {} records", name, next_line++.count(),
                                 found.records, expected.records));
  }
  const Nanoseconds elapsed = Clock::now() - start;
  const Nanoseconds cpu = process_cpu_time() - cpu_before;
  Usage usage = meter.finish();
  std::vector<Figure> figures = rate_figures(found.records, found.bytes, elapsed, cpu);
  SLUICE_TRY(check_tally(found, expected, name));

  const ReaderStats stats = reader.stats();
  figures.push_back(Figure::size("bytes_read", "read", stats.bytes_read));
  figures.push_back(Figure::count("chunks", "chunks", stats.chunks));
  figures.push_back(Figure::count("chunks_skipped", "skipped", stats.chunks - stats.chunks_read));
  figures.push_back(
      Figure::count("bloom_false_positives", "false positives", stats.bloom_false_positives));
  figures.push_back(usage.contention_figure());
  return ReadPass{{.figures = std::move(figures)},
                  static_cast<double>(stats.bytes_read) / in_seconds(elapsed),
                  std::min(1.0, in_seconds(cpu) / in_seconds(elapsed)),
                  std::move(usage)};
}

// The first record that a new reader returned, and what that cost.
struct Landing {
  std::uint32_t partition = 0;
  std::uint64_t offset = 0;
  Time time;
  Nanoseconds elapsed{};
  std::uint64_t bytes_read = 0;
};

Outcome<Landing> land(const Stream& stream, std::uint32_t partition, From from) {
  if (stop_requested()) return stopped_reading();
  const Clock::time_point start = Clock::now();
  Reader reader =
      SLUICE_TRY(stream.reader({.from = from, .partitions = {partition}, .follow = false}));
  while (true) {
    const Slice slice = SLUICE_TRY(reader.next());
    if (slice.caught_up()) return fail("a seek in partition {} found no record", partition);
    if (slice.empty()) continue;
    const Nanoseconds elapsed = Clock::now() - start;
    const RecordView& record = slice.records().front();
    return Landing{partition, record.offset(), record.time(), elapsed, reader.stats().bytes_read};
  }
}

std::unexpected<Failure> wrong_landing(const Landing& landing) {
  return fail("a seek returned the wrong record, {} of partition {}; run sluice verify",
              landing.offset, landing.partition);
}

// Records that were written together share a time, and the first of them is the wanted one.
Outcome<> check_first_of_its_time(const Stream& stream, const Landing& landing,
                                  const Landing& target) {
  if (landing.time != target.time || landing.offset > target.offset) return wrong_landing(landing);
  if (landing.offset == 0) return {};
  const Landing before =
      SLUICE_TRY(land(stream, landing.partition, From::offset(landing.offset - 1)));
  if (before.time >= target.time) return wrong_landing(landing);
  return {};
}

}  // namespace

Outcome<FilledStream> FilledStream::open(const Engine& engine, const std::filesystem::path& path) {
  FilledStream filled(engine, path);
  const Stream stream = SLUICE_TRY(engine.open(path, {.read_only = true}));
  filled.workload_ = SLUICE_TRY(Workload::of(stream));
  filled.config_ = stream.config();
  const StreamInfo info = SLUICE_TRY(stream.info());
  std::uint64_t records = 0;
  for (const PartitionInfo& partition : info.partitions) {
    records += partition.records;
    filled.stored_bytes_ += partition.bytes;
    if (partition.records > 0) filled.partitions_.push_back(partition);
  }
  if (records != filled.workload_.records) {
    return fail("{} holds {} records, where perf appended {}; fill a new stream", path.string(),
                records, filled.workload_.records);
  }
  filled.all_records_ = filled.workload_.tally();

  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(path, error), end;
       !error && entry != end; entry.increment(error)) {
    if (!entry->is_regular_file(error)) continue;
    filled.files_.push_back(entry->path());
    // Only clean pages can be dropped.
    const io::Descriptor file(::open(entry->path().c_str(), O_RDONLY | O_CLOEXEC));
    if (file.valid()) ::fdatasync(file.number());
  }
  if (error) return fail("cannot list the files of {}: {}", path.string(), error.message());
  return filled;
}

std::vector<std::filesystem::path> FilledStream::segment_files() const {
  std::vector<std::filesystem::path> segments;
  std::ranges::copy_if(files_, std::back_inserter(segments), [](const std::filesystem::path& path) {
    return path.extension() == ".log";
  });
  return segments;
}

void FilledStream::drop_page_cache() const {
  for (const std::filesystem::path& path : files_) {
    const io::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.valid()) ::posix_fadvise(file.number(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

Outcome<Stream> FilledStream::open_cold() const {
  drop_page_cache();
  return engine_.open(path_, {.read_only = true});
}

Outcome<std::vector<ReadPass>> FilledStream::read_twice(const char* key, const char* title,
                                                        const Filter& filter,
                                                        const Tally& expected) const {
  const Stream stream = SLUICE_TRY(open_cold());
  std::vector<ReadPass> passes;
  for (const bool is_warm : {false, true}) {
    Section& section =
        passes.emplace_back(SLUICE_TRY(timed_pass(stream, key, filter, expected))).section;
    section.key = fmt::format("{}{}", key, is_warm ? "_warm" : "");
    section.title = fmt::format("{}, {}", title, is_warm ? "warm" : "cold");
  }
  return passes;
}

Outcome<std::vector<ReadPass>> FilledStream::replay() const {
  return read_twice("replay", "Replay", {}, all_records_);
}

Outcome<std::vector<ReadPass>> FilledStream::filter(std::uint64_t value_count) const {
  // From the middle record's value on, so that at least one record matches.
  const std::uint64_t first_value = workload_.value_of(workload_.records / 2);
  std::vector<bool> wanted(workload_.cardinality);
  Filter filter;
  for (std::uint64_t value = first_value; value < first_value + value_count; ++value) {
    wanted[value % wanted.size()] = true;
    filter.any_tag.push_back(Workload::tag(value % wanted.size()));
  }
  const Tally expected = workload_.tally(wanted);
  std::vector<ReadPass> passes =
      SLUICE_TRY(read_twice("filter", "Filtered replay", filter, expected));
  for (ReadPass& pass : passes) {
    pass.section.figures.push_back(Figure::count("tags", "tags asked for", value_count));
    pass.section.figures.push_back(Figure::number(
        "matched_percent", "% matched",
        100 * static_cast<double>(expected.records) / static_cast<double>(workload_.records)));
  }
  return passes;
}

Outcome<FilledStream::Seeks> FilledStream::time_seeks(std::uint64_t count, Handle handle) const {
  Seeks seeks;
  std::optional<Stream> stream;
  const auto land_cold = [&](std::uint32_t partition, From from) -> Outcome<Landing> {
    if (stream && handle == Handle::kKeptOpen) {
      drop_page_cache();
    } else {
      stream.reset();
      stream = SLUICE_TRY(open_cold());
    }
    const Landing landing = SLUICE_TRY(land(*stream, partition, from));
    seeks.bytes_read += landing.bytes_read;
    seeks.most_bytes_read = std::max(seeks.most_bytes_read, landing.bytes_read);
    return landing;
  };

  std::vector<Landing> targets;
  std::minstd_rand random(handle == Handle::kKeptOpen ? 1 : 2);
  while (targets.size() < count) {
    const PartitionInfo& partition = partitions_[random() % partitions_.size()];
    const std::uint64_t offset = std::uniform_int_distribution<std::uint64_t>(
        partition.first_offset, partition.next_offset - 1)(random);
    const Landing landing = SLUICE_TRY(land_cold(partition.partition, From::offset(offset)));
    if (landing.offset != offset) return wrong_landing(landing);
    seeks.by_offset.add(landing.elapsed);
    targets.push_back(landing);
  }

  // Neither those seeks nor the checks may prepare the handle for these.
  stream.reset();
  const Stream for_checks = SLUICE_TRY(open_cold());
  for (const Landing& target : targets) {
    const Landing landing = SLUICE_TRY(land_cold(target.partition, From::time(target.time)));
    SLUICE_TRY(check_first_of_its_time(for_checks, landing, target));
    seeks.by_time.add(landing.elapsed);
  }
  return seeks;
}

Outcome<Section> FilledStream::seek(std::uint64_t count) const {
  const Seeks kept = SLUICE_TRY(time_seeks(count, Handle::kKeptOpen));
  const Seeks first = SLUICE_TRY(time_seeks(count, Handle::kNewEachTime));
  return Section{.key = "seek",
                 .title = "Seek to the wanted record, cold",
                 .figures = {Figure::count("seeks", "seeks of each kind", count),
                             Figure::size("bytes_read_per_seek", "read for each",
                                          kept.bytes_read / (2 * count)),
                             Figure::size("first_most_bytes_read", "at most, just opened",
                                          first.most_bytes_read)},
                 .latencies = {{"by_offset_us", "by offset", kept.by_offset},
                               {"by_time_us", "by time", kept.by_time},
                               {"first_by_offset_us", "by offset, just opened", first.by_offset},
                               {"first_by_time_us", "by time, just opened", first.by_time}}};
}

Outcome<> FilledStream::replay_until(const std::atomic<bool>& done,
                                     std::atomic<std::uint64_t>& body_bytes) const {
  while (!done) {
    const Stream stream = SLUICE_TRY(open_cold());
    Reader reader = SLUICE_TRY(stream.reader({.follow = false}));
    Tally found;
    for (bool caught_up = false; !caught_up;) {
      if (done) return {};
      const Slice slice = SLUICE_TRY(reader.next());
      add_slice(found, slice);
      body_bytes += slice.size() * workload_.size_bytes;
      caught_up = slice.caught_up();
    }
    SLUICE_TRY(check_tally(found, all_records_, "the replay beside the appends"));
  }
  return {};
}

}  // namespace sluice::cli::perf
