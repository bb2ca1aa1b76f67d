// Encoding and decoding one full run in memory.
#include <benchmark/benchmark.h>

#include <random>
#include <string>

#include "bench/workload.h"
#include "engine/format/run_encoder.h"
#include "engine/write/batch_data.h"

namespace sluice::bench {
namespace {

engine::BatchData full_batch(const benchmark::State& state) {
  const std::string body(state.range(0), 'x');
  const std::int64_t tag_values = state.range(1);
  std::mt19937 random(1);
  engine::BatchData batch;
  while (batch.size_bytes() < Workload::kBatchBytes) {
    std::string text;
    if (tag_values > 0) text = Workload::tag(static_cast<std::int64_t>(random()) % tag_values);
    const std::string_view tag = text;
    must(batch.add({.body = body}, {&tag, tag.empty() ? 0U : 1U}, {}));
  }
  return batch;
}

// Groups, copies, checksums and indexes, as a worker does.
index::Page encode(engine::RunEncoder& encoder, const engine::BatchData& batch, std::string& run) {
  encoder.clear();
  encoder.expect(batch.most_tags(), batch.tagged_fields());
  for (std::uint32_t record = 0; record < batch.size(); ++record) {
    encoder.add(batch.stored(record), record, batch.first_tag(record));
  }
  run.resize(encoder.lay_out(engine::Codec::kNone, 0));
  return encoder.draft(run.data(), 0).stamp({.offset_count = batch.size()}, {});
}

// Checks each chunk's checksum and parses its records. Returns how many there are.
std::uint32_t decode(std::string_view run) {
  std::uint32_t records = 0;
  const auto visit = [&records](const engine::StoredRecord& record) {
    benchmark::DoNotOptimize(record.body().data());
    ++records;
  };
  run.remove_prefix(sizeof(engine::Frame));
  while (const auto chunk = engine::parse_chunk(run, engine::ChunkSeed{})) {
    if (!engine::for_each_record(*chunk, visit)) break;
    run.remove_prefix(engine::chunk_bytes(chunk->header.stored_bytes));
  }
  return records;
}

void run_encode(benchmark::State& state) {
  const engine::BatchData batch = full_batch(state);
  engine::RunEncoder encoder;
  std::string run;
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(encode(encoder, batch, run));
  Workload(state).report(state, state.iterations() * batch.size());
}

// Putting grouped records back in offset order is not part of this: `replay` has it.
void run_decode(benchmark::State& state) {
  const engine::BatchData batch = full_batch(state);
  engine::RunEncoder encoder;
  std::string run;
  encode(encoder, batch, run);
  for ([[maybe_unused]] auto iteration : state) {
    if (decode(run) != batch.size()) throw std::runtime_error("a run did not decode");
  }
  Workload(state).report(state, state.iterations() * batch.size());
}

void run_shapes(benchmark::internal::Benchmark* family) {
  family->ArgNames(Workload::kArgumentNames)->ArgsProduct({{100, 1024}, {0, 100, 10'000}});
  family->Unit(benchmark::kMicrosecond);
}
BENCHMARK(run_encode)->Apply(run_shapes);
BENCHMARK(run_decode)->Apply(run_shapes);

}  // namespace
}  // namespace sluice::bench
