// Replays and seeks through the public API. With direct I/O, the data comes from the device.
#include <benchmark/benchmark.h>

#include <random>

#include "bench/workload.h"

namespace sluice::bench {
namespace {

// Written once for each workload, by another engine, so that none of it is in the reader's cache.
Stream open_filled(Workload& workload) {
  const std::filesystem::path path = settings().directory / ("replay-" + workload.name());
  if (!std::filesystem::exists(path)) {
    const Stream stream = must(must(Engine::start()).create(path));
    workload.fill(stream);
    must(stream.close());
  }
  return must(must(Engine::start()).open(path, {.read_only = true}));
}

// Visits every record that passes.
ReaderStats read_to_end(const Stream& stream, const Filter& filter) {
  Reader reader = must(stream.reader({.filter = filter, .follow = false}));
  for (Slice slice = must(reader.next()); !slice.caught_up(); slice = must(reader.next())) {
    for (const RecordView& record : slice) benchmark::DoNotOptimize(record.body().front());
  }
  return reader.stats();
}

void replay(benchmark::State& state) {
  Workload workload(state);
  const Stream stream = open_filled(workload);
  for ([[maybe_unused]] auto iteration : state) {
    if (std::cmp_not_equal(read_to_end(stream, {}).records_matched, workload.stream_records())) {
      throw std::runtime_error("a replay returned the wrong number of records");
    }
  }
  workload.report(state, state.iterations() * workload.stream_records());
}
BENCHMARK(replay)
    ->ArgNames(Workload::kArgumentNames)
    ->ArgsProduct({{100, 1024}, {0, 100}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

// Its rates count the records passed, matching or not, so that they compare with replay's.
void replay_filtered(benchmark::State& state) {
  Workload workload(state);
  const Stream stream = open_filled(workload);
  std::int64_t value = 0;
  double bytes_read = 0;
  double matched = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const ReaderStats stats =
        read_to_end(stream, {.any_tag = {Workload::tag(value++ % state.range(1))}});
    bytes_read += static_cast<double>(stats.bytes_read);
    matched += static_cast<double>(stats.records_matched);
  }
  const auto stream_bytes = static_cast<double>(must(stream.info()).partitions.front().bytes);
  state.counters["matched"] = {matched, benchmark::Counter::kAvgIterations};
  state.counters["read_percent"] = {100 * bytes_read / stream_bytes,
                                    benchmark::Counter::kAvgIterations};
  workload.report(state, state.iterations() * workload.stream_records());
}
BENCHMARK(replay_filtered)
    ->ArgNames(Workload::kArgumentNames)
    ->ArgsProduct({{100, 1024}, {10, 100, 10'000}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

From by_offset(std::int64_t offset) { return From::offset(offset); }
From by_time(std::int64_t offset) { return From::time(Workload::time_of(offset)); }

// Makes a reader at a random record, takes that record, and drops the reader.
void seek(benchmark::State& state, From (*from)(std::int64_t)) {
  Workload workload(state);
  const Stream stream = open_filled(workload);
  std::mt19937_64 random(1);
  std::uniform_int_distribution<std::int64_t> offsets(0, workload.stream_records() - 1);
  double bytes_read = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const std::int64_t offset = offsets(random);
    Reader reader = must(stream.reader({.from = from(offset), .follow = false}));
    Slice slice = must(reader.next());
    while (slice.kind() == Slice::Kind::kProgress) slice = must(reader.next());
    if (slice.empty() || std::cmp_not_equal(slice.begin()->offset(), offset)) {
      throw std::runtime_error("a seek missed offset " + std::to_string(offset));
    }
    bytes_read += static_cast<double>(reader.stats().bytes_read);
  }
  state.counters["bytes_read"] = {bytes_read, benchmark::Counter::kAvgIterations};
}

void seek_shapes(benchmark::internal::Benchmark* family) {
  family->ArgNames(Workload::kArgumentNames)->Args({100, 0})->Args({100, 100});
  family->UseRealTime()->Unit(benchmark::kMicrosecond);
}
BENCHMARK_CAPTURE(seek, offset, by_offset)->Apply(seek_shapes);
BENCHMARK_CAPTURE(seek, time, by_time)->Apply(seek_shapes);

}  // namespace
}  // namespace sluice::bench
