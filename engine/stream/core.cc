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
      segment_cache_(std::clamp<std::size_t>(descriptor_limit / 8, 1, kMaxOpenSegments)),
      write_budget_(options.write_budget_bytes),
      read_pool_(*runtime, options.read_budget_bytes,
                 [this] { return write_budget_.used_bytes(); }),
      runtime_(std::move(runtime)) {
  const std::size_t count = runtime_->worker_count();
  for (std::size_t number = 0; number < count; ++number) {
    workers_.push_back({runtime_->worker(number), runtime_->housekeeper(number),
                        WriteCache(options.cache_bytes / count),
                        FileSlots(std::max<std::size_t>(descriptor_limit / 4 / count, 1))});
  }
}

Result<> Core::check_may_wait(std::string_view call) const {
  if (!runtime_->on_own_thread()) return {};
  return fail(ErrorCode::kInCallback,
              std::string(call) + " can wait, so a callback may not call it; hand the work to " +
                  "another thread, or use try_append");
}

}  // namespace sluice::engine
