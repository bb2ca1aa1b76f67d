#include "server/broker/retention_rounds.h"

#include <algorithm>

#include "common/text.h"

namespace sluice::server {
namespace {

constexpr Clock::duration kLongestRetentionInterval = std::chrono::minutes(1);

Clock::duration retention_interval(const StreamConfig& config) {
  if (!config.max_age) return kLongestRetentionInterval;
  return std::min<Clock::duration>(*config.max_age / 10, kLongestRetentionInterval);
}

// `config` only says whether to try. The writer goes by the stored one, which may be newer.
Result<> apply_limits_if_passed(const Engine& engine, const Stream& read_only,
                                const StreamConfig& config) {
  const std::uint64_t records = SLUICE_TRY(read_only.would_remove(config));
  if (records == 0) return {};
  const Stream writer =
      SLUICE_TRY(engine.open(read_only.path(), {.hold_upkeep = true, .briefly = true}));
  SLUICE_TRY(writer.apply_retention());
  return writer.close();
}

}  // namespace

void RetentionRounds::start_round() {
  if (std::exchange(under_way_, true)) return;
  catalog_.refresh([this] {
    const Clock::time_point now = Clock::now();
    for (const auto& [name, stream] : catalog_.streams()) {
      const bool has_limits = stream->config.max_age || stream->config.max_bytes;
      if (stream->writable || !has_limits || now < stream->next_retention_check) continue;
      stream->next_retention_check = now + retention_interval(stream->config);
      due_.push_back(stream);
    }
    visit_next();
  });
}

// One at a time, so that clients' requests on the lane get in between.
void RetentionRounds::visit_next() {
  if (stopped_) due_.clear();
  under_way_ = !due_.empty();
  if (!under_way_) return;
  const std::shared_ptr<ServedStream> stream = std::move(due_.front());
  due_.pop_front();
  loop_.offload(
      stream->config.archive.empty() ? Lane::kCatalog : Lane::kArchive,
      [this, handle = stream->handle, config = stream->config] {
        return apply_limits_if_passed(engine_, handle, config);
      },
      [this, stream](const Result<>& applied) {
        // A stream that is in use has a writer, which applies its limits.
        if (!applied && applied.error().code != ErrorCode::kInUse && !stream->gone) {
          log_.warn(fmt::format("the limits of {} are not applied: {}", cli::excerpt(stream->name),
                                applied.error().message));
        }
        visit_next();
      });
}

}  // namespace sluice::server
