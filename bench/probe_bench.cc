// Bloom filters: each instruction set beside scalar code, and whole tag queries.
#include <benchmark/benchmark.h>

#include <random>
#include <string>
#include <vector>

#include "filter/bloom_kernels.h"
#include "filter/tag_query.h"
#include "index/pruner.h"

namespace sluice::filter {
namespace {

// The chunks of 64 MiB of records.
constexpr std::int64_t kFilterCount = 4096;

std::vector<TagHash> random_hashes(std::mt19937_64& random, std::size_t count) {
  std::vector<TagHash> hashes(count);
  for (TagHash& hash : hashes) hash = TagHash{random()};
  return hashes;
}

std::vector<std::string> numbered_tags(std::int64_t count, const std::string& prefix) {
  std::vector<std::string> tags;
  tags.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) tags.push_back(prefix + std::to_string(i));
  return tags;
}

class Filters {
 public:
  explicit Filters(std::size_t tags_per_filter) {
    std::mt19937_64 random(1);
    const std::uint32_t block_count = blocks_for(tags_per_filter);
    for (std::int64_t i = 0; i < kFilterCount; ++i) {
      blocks_.resize(blocks_.size() + block_count);
      insert(std::span(blocks_).last(block_count), random_hashes(random, tags_per_filter));
      bounds_.push_back(bounds_.back() + block_count);
    }
  }
  FilterSet set() const { return {blocks_, bounds_}; }

 private:
  std::vector<Block> blocks_;
  std::vector<std::uint32_t> bounds_ = {0};
};

void probe_filters(benchmark::State& state, BloomKernels kernels) {
  const Filters filters(state.range(0));
  std::vector<std::uint8_t> maybe(kFilterCount);
  std::mt19937_64 random(2);
  for ([[maybe_unused]] auto iteration : state) {
    kernels.probe(filters.set(), TagHash{random()}, maybe);
    benchmark::DoNotOptimize(maybe.data());
  }
  state.SetItemsProcessed(state.iterations() * kFilterCount);
}

void insert_tags(benchmark::State& state, BloomKernels kernels) {
  std::mt19937_64 random(3);
  const std::vector<TagHash> hashes = random_hashes(random, state.range(0));
  std::vector<Block> filter(blocks_for(hashes.size()));
  for ([[maybe_unused]] auto iteration : state) {
    kernels.insert(filter, hashes);
    benchmark::DoNotOptimize(filter.data());
  }
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

void tag_query_probe(benchmark::State& state) {
  std::mt19937_64 random(1);
  index::Page page;
  for (std::int64_t chunk = 0; chunk < kFilterCount; ++chunk) {
    page.add_chunk({}, random_hashes(random, 14));
  }
  index::Pruner pruner(TagQuery(numbered_tags(state.range(0), "case:"), {}, false).implied());
  std::vector<std::uint8_t> maybe;
  for ([[maybe_unused]] auto iteration : state) {
    maybe.assign(kFilterCount, 1);
    pruner.narrow(page, {}, maybe);
    benchmark::DoNotOptimize(maybe.data());
  }
  state.SetItemsProcessed(state.iterations() * kFilterCount);
}
BENCHMARK(tag_query_probe)->ArgName("query_tags")->Arg(1)->Arg(64)->Arg(4096);

void tag_query_match(benchmark::State& state) {
  constexpr std::int64_t kRecordCount = 16384;
  const TagQuery query(numbered_tags(state.range(0), "case:"), {}, false);
  const std::vector<std::string> records = numbered_tags(kRecordCount, "case:");
  for ([[maybe_unused]] auto iteration : state)
    for (const std::string_view tag : records) benchmark::DoNotOptimize(query.matches({&tag, 1}));
  state.SetItemsProcessed(state.iterations() * kRecordCount);
}
BENCHMARK(tag_query_match)->ArgName("query_tags")->Arg(1)->Arg(64)->Arg(4096);

// Which instruction sets there are is known only at run time.
[[maybe_unused]] const bool kRegistered = [] {
  std::vector<BloomKernels> all = {scalar_kernels()};
  all.insert(all.end(), simd_kernels().begin(), simd_kernels().end());
  for (const BloomKernels& kernels : all) {
    const std::string name(kernels.name);
    benchmark::RegisterBenchmark(("bloom_probe/" + name).c_str(), probe_filters, kernels)
        ->ArgName("tags")
        ->Arg(14)
        ->Arg(160);
    benchmark::RegisterBenchmark(("bloom_insert/" + name).c_str(), insert_tags, kernels)
        ->ArgName("tags")
        ->Arg(160);
  }
  return true;
}();

}  // namespace
}  // namespace sluice::filter
