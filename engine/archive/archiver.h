#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "engine/archive/archive_work.h"
#include "engine/base/progress_meter.h"

namespace sluice::engine {

// Runs a stream's ArchiveWork: in the background at a limited rate, or for a caller at full speed.
// Threads: any but a worker.
class Archiver : public std::enable_shared_from_this<Archiver> {
 public:
  Archiver(std::shared_ptr<StreamLog> log, StreamConfig config, std::uint64_t bytes_per_second)
      : log_(std::move(log)), bytes_per_second_(bytes_per_second), config_(std::move(config)) {}

  ReadyOffsets& ready_offsets() { return ready_; }
  void reconfigure(const StreamConfig& config);

  // Takes `new_config`, which has another archive, and has `store_config` called between two steps.
  Result<> change_archive(const StreamConfig& new_config,
                          const std::function<Result<>()>& store_config);

  // Until this, the background does nothing.
  void start();
  // Has the background look for work.
  void poke();
  // Lets it upload this much more without a pause.
  void allow_unpaced(std::uint64_t bytes) { unpaced_bytes_ += bytes; }
  // Ends the step under way, and waits for it.
  void stop();

  enum class Thoroughness { kUploads, kWhatIsDue, kAll };
  Result<> catch_up(Thoroughness thoroughness, ProgressMeter& progress);
  // This copy must have caught up.
  Result<> drop_copy(std::uint64_t copy_id);

 private:
  StreamConfig config() const;
  ArchiveWork& work();  // Needs `work_mutex_`.
  Result<> as_caller(const std::function<Result<>()>& body);
  void schedule(io::Duration delay);
  void step_in_background();
  void pace(std::size_t size_bytes);
  // Returns how long to wait before the next try.
  io::Duration note_failure(const Error& error);

  const std::shared_ptr<StreamLog> log_;
  const std::uint64_t bytes_per_second_;
  ReadyOffsets ready_;
  std::stop_source stop_;
  std::atomic<int> callers_ = 0;
  std::atomic<std::uint64_t> unpaced_bytes_ = 0;

  mutable std::mutex mutex_;
  StreamConfig config_;
  bool is_started_ = false;
  bool is_scheduled_ = false;
  bool is_poked_ = false;

  std::mutex work_mutex_;  // Held during a step, and guards the members below.
  std::optional<ArchiveWork> work_;
  io::Duration backoff_{};      // 0 unless it is failing.
  io::Duration paced_until_{};  // As an uptime.
};

}  // namespace sluice::engine
