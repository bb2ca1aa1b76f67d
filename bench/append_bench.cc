// Appends through the public API, from building a batch to its confirm.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "bench/workload.h"

namespace sluice::bench {
namespace {

using Clock = std::chrono::steady_clock;

// Each iteration fills a new stream. Creating and removing it are not timed.
void append_pipelined(benchmark::State& state, Durability durability) {
  const Engine engine = must(Engine::start());
  const std::filesystem::path path = settings().directory / "append";
  Workload workload(state);
  for ([[maybe_unused]] auto iteration : state) {
    const Stream stream = must(engine.create(path, {.durability = durability}));
    const Clock::time_point start = Clock::now();
    workload.fill(stream);
    state.SetIterationTime(std::chrono::duration<double>(Clock::now() - start).count());
    must(stream.close());
    must(engine.remove(path));
  }
  workload.report(state, state.iterations() * workload.stream_records());
}

void pipelined_shapes(benchmark::internal::Benchmark* family) {
  family->ArgNames(Workload::kArgumentNames)->Args({100, 100})->Args({1024, 0})->Args({1024, 100});
  family->UseManualTime()->Unit(benchmark::kMillisecond);
}
BENCHMARK_CAPTURE(append_pipelined, sync, Durability::kSync)->Apply(pipelined_shapes);
BENCHMARK_CAPTURE(append_pipelined, written, Durability::kWritten)->Apply(pipelined_shapes);

void append_one_in_flight(benchmark::State& state, Durability durability) {
  const Engine engine = must(Engine::start());
  const std::filesystem::path path = settings().directory / "append";
  const Stream stream = must(engine.create(path, {.durability = durability}));
  Producer producer = must(stream.producer());
  Workload workload(state);
  std::vector<double> latencies_us;
  for ([[maybe_unused]] auto iteration : state) {
    const Clock::time_point start = Clock::now();
    Batch batch;
    workload.add_next(batch);
    must(producer.append(std::move(batch)));
    latencies_us.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  must(stream.close());
  must(engine.remove(path));

  std::ranges::sort(latencies_us);
  state.counters["p50_us"] = latencies_us[latencies_us.size() / 2];
  state.counters["p99_us"] = latencies_us[latencies_us.size() * 99 / 100];
  workload.report(state, state.iterations());
}

void one_in_flight_shapes(benchmark::internal::Benchmark* family) {
  family->ArgNames(Workload::kArgumentNames)->Args({100, 100});
  family->UseRealTime()->Unit(benchmark::kMicrosecond);
}
BENCHMARK_CAPTURE(append_one_in_flight, sync, Durability::kSync)->Apply(one_in_flight_shapes);
BENCHMARK_CAPTURE(append_one_in_flight, written, Durability::kWritten)->Apply(one_in_flight_shapes);

}  // namespace
}  // namespace sluice::bench
