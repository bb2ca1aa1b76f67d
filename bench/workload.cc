#include "bench/workload.h"

#include <algorithm>
#include <atomic>

namespace sluice::bench {

Settings& settings() {
  static Settings instance;
  return instance;
}

Workload::Workload(const benchmark::State& state) : body_(state.range(0), 'x') {
  tags_.reserve(state.range(1));
  for (std::int64_t value = 0; value < state.range(1); ++value) tags_.push_back(tag(value));
}

std::string Workload::name() const {
  return std::to_string(body_.size()) + '-' + std::to_string(tags_.size());
}

std::int64_t Workload::stream_records() const {
  return std::max<std::int64_t>(1, settings().stream_bytes / std::ssize(body_));
}

void Workload::add_next(Batch& batch) {
  const Record record{.body = body_, .time = time_of(next_offset_++)};
  must(tags_.empty() ? batch.add(record) : batch.add(record, {tags_[random_() % tags_.size()]}));
}

void Workload::fill(const Stream& stream) {
  std::atomic<std::uint64_t> stored = 0;
  Producer producer = must(stream.producer());
  Batch batch;
  for (std::int64_t left = stream_records(); left > 0;) {
    // NOLINTNEXTLINE(bugprone-use-after-move): an accepted batch is left empty, to be reused.
    for (; left > 0 && batch.size_bytes() < kBatchBytes; --left) add_next(batch);
    must(producer.append(std::move(batch), [&stored](const Result<Receipt>& receipt) {
      if (receipt) stored += receipt->stored();
    }));
  }
  must(producer.wait());
  if (std::cmp_not_equal(stored.load(), stream_records())) {
    throw std::runtime_error("an append failed: is there room in " + stream.path().string() + '?');
  }
}

void Workload::report(benchmark::State& state, std::int64_t records) const {
  state.SetItemsProcessed(records);
  state.SetBytesProcessed(records * std::ssize(body_));
}

}  // namespace sluice::bench
