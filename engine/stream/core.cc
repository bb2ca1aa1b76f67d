#include "engine/stream/core.h"

#include <algorithm>
#include <utility>

namespace sluice::engine {
namespace {

constexpr std::size_t kMaxOpenSegments = 256;

}  // namespace

// A quarter of the descriptors go to segments that are written, and a quarter to those that are
// read, at two each.
Core::Core(std::unique_ptr<io::Runtime> runtime, const EngineOptions& options,
           std::size_t descriptor_limit)
    : options_(options),
      stores_(*runtime, options),
      segment_cache_(std::clamp<std::size_t>(descriptor_limit / 8, 1, kMaxOpenSegments)),
      write_budget_(options.write_budget_bytes),
      encoders_(options.write_budget_bytes),
      read_pacer_(*runtime),
      read_pool_(*runtime, options.read_budget_bytes, descriptor_limit, read_pacer_),
      key_table_budget_(options.key_table_bytes),
      scrubber_(*runtime, read_pool_, options_),
      runtime_(std::move(runtime)) {
  const std::size_t count = runtime_->worker_count();
  for (std::size_t number = 0; number < count; ++number) {
    io::Worker& housekeeper = runtime_->housekeeper(number);
    SharedFlusher& flusher =
        flushers_.try_emplace(&housekeeper, *runtime_, housekeeper).first->second;
    workers_.push_back({runtime_->worker(number), housekeeper, flusher, read_pacer_,
                        key_table_budget_, WriteCache(),
                        FileSlots(std::max<std::size_t>(descriptor_limit / 4 / count, 1))});
  }
}

std::size_t Core::claim_workers(std::size_t partitions) {
  const std::size_t first = next_worker_.fetch_add(partitions);
  // The cache is shared among the workers that have been given a partition.
  const auto in_use = [this] { return std::min(next_worker_.load(), workers_.size()); };
  for (std::size_t number = 0; number < in_use(); ++number) {
    workers_[number].worker.post([this, number, in_use] {
      workers_[number].cache.set_limit(options_.cache_bytes / in_use());
    });
  }
  return first;
}

Result<> Core::check_may_wait(std::string_view call) const {
  if (!runtime_->on_own_thread()) return {};
  return fail(ErrorCode::kInCallback,
              std::string(call) + " can wait, so a callback may not call it; hand the work to " +
                  "another thread, or use try_append");
}

}  // namespace sluice::engine
