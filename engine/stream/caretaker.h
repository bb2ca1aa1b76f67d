#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/archive/archiver.h"
#include "engine/base/progress_meter.h"
#include "engine/maintain/archive_policy.h"
#include "engine/maintain/retention.h"
#include "engine/maintain/rewrite_job.h"
#include "engine/partition/stream_log.h"
#include "engine/stream/core.h"
#include "engine/write/partition_writer.h"

namespace sluice::engine {

// Decides when a stream that is open for writing is trimmed, rewritten and archived. By size, that
// follows each roll on the housekeeper, so that it keeps pace with any rate of appends. By age, and
// rewrites, it is on the maintainer. When a caller asks, it is on the caller's thread.
// Threads: any but a worker.
class Caretaker : public std::enable_shared_from_this<Caretaker> {
 public:
  Caretaker(Core& core, std::shared_ptr<StreamLog> log, StreamConfig config);

  // See OpenOptions::hold_upkeep for when the background begins.
  void start(std::vector<std::shared_ptr<PartitionWriter>> writers, bool hold);
  // The stream has a producer or a reader, so it was not opened just to be altered.
  void note_use();
  // Waits for the step under way. What a caller asked for fails with kClosed.
  void stop();
  void reconfigure(const StreamConfig& config);

  Archiver& archiver() const { return *archiver_; }

  // From the partition's housekeeper.
  void on_rolled(std::uint32_t number);
  // Likewise. True if the last segment is about to be sealed, so that it can be regrouped.
  bool seal_if_it_pays(std::uint32_t number);
  // Has the partition rewritten in the background, where that pays.
  void consider_rewrite(std::uint32_t number);

  // Of all that is confirmed.
  Result<> flush();

  // As Stream's.
  Result<> trim(std::uint32_t number, std::uint64_t before_offset);
  Result<> apply_retention();
  Result<> truncate(std::uint32_t number, std::uint64_t from_offset);
  Result<> start_at(std::uint32_t number, std::uint64_t offset);
  Result<std::uint64_t> compact(const OnProgress& on_progress);
  Result<std::uint64_t> archive(const ArchiveOptions& options);
  Result<std::uint64_t> erase(const Filter& filter, std::span<const std::uint32_t> partitions,
                              const OnProgress& on_progress);

  // These are for a replica, and the first two need it to have no run that is not committed. The
  // last two fail with kUnavailable during a caller's job, since that can be long.
  Result<> seal_unless_empty(std::span<const std::uint32_t> partitions);
  Result<> try_while_paused(std::uint32_t number, const std::function<Result<>()>& change);
  // Runs `change` with no rewrite of the partition under way.
  Result<> try_between_rewrites(std::uint32_t number, const std::function<Result<>()>& change);

 private:
  using Settle = PartitionWriter::Settle;
  enum class Background { kHeld, kWaitingForUse, kRunning };

  // These three need `mutex_`.
  void wait_for_use();
  void start_checking_limits();
  void start_rewriting();

  StreamConfig config() const;
  PartitionLog& partition(std::uint32_t number) const { return *log_->partitions()[number]; }
  // Runs one step of any work, unless the stream is closing.
  Result<> exclusively(const std::function<Result<>()>& step);
  Result<> settle_and_wait(std::span<const std::uint32_t> partitions, Settle how);

  // Empty if nothing can have expired, since no record is older than `oldest_age_ns`.
  Result<std::optional<AgeCut>> find_expired(std::uint32_t number, const StreamConfig& config,
                                             std::int64_t oldest_age_ns) const;
  // True if the last segment holds trimmed records, so that sealing it leads to their deletion.
  Result<bool> apply_limits(std::uint32_t number, const StreamConfig& config,
                            const std::optional<AgeCut>& cut);
  Result<> unless_requested(const std::function<Result<>()>& body);
  // Needs `request_mutex_`.
  Result<> while_paused(std::uint32_t number, const std::function<Result<>()>& change);
  // Runs `body` with the background's rewrites held off.
  Result<std::uint64_t> as_callers_job(const std::function<Result<std::uint64_t>()>& body);
  // These two return how many records were erased, or without an erasure, dropped.
  Result<std::uint64_t> seal_and_rewrite(std::span<const std::uint32_t> partitions,
                                         const std::optional<Filter>& erasure,
                                         ProgressMeter& progress);
  Result<std::uint64_t> rewrite_now(std::uint32_t number, const std::optional<Filter>& erasure,
                                    ProgressMeter& progress);
  Result<> seal_trimmed(std::span<const std::uint32_t> partitions);
  // With a delay, only from the maintainer. The task is repeated if it runs out of memory.
  void in_background(io::Duration delay, io::SureFunction<void(Caretaker&)> task);
  void check_limits_after(io::Duration delay, std::uint64_t round);
  bool is_current(std::uint64_t round) const;
  void check_limits(std::uint64_t round);
  Result<> check_limits_of(std::uint32_t number, const StreamConfig& limits, std::uint64_t round);
  void rewrite_step();
  // False if no partition is waiting.
  bool take_next_job();
  void make_job(std::uint32_t number, StreamConfig config, RewriteJob::Effort effort);
  io::Duration pause_for(std::uint64_t io_bytes);
  void note_failure(const Result<>& result);

  // Records from before this, by the AgeClock, are due for the archive.
  std::int64_t archive_cutoff_ns(std::uint32_t number, const StreamConfig& config) const;
  Result<ArchiveDue> find_due(std::uint32_t number, const StreamConfig& config,
                              std::int64_t cutoff_ns) const;
  void check_archive_after(io::Duration delay, std::uint64_t round);
  Result<> check_archive_of(std::uint32_t number, const StreamConfig& config);
  // Of a segment that has just been sealed.
  void keep_up_with_appends(std::uint32_t number, const Snapshot& snapshot);
  // Needs `step_mutex_`. True if the job that has just ended has made segments ready.
  bool hand_over_readied();
  Result<> archive_now(std::uint32_t number, std::int64_t cutoff_ns, ProgressMeter& progress);
  // These two are for a caller's job.
  Result<> update_archive(bool seals_all, Archiver::Thoroughness thoroughness,
                          ProgressMeter& progress);
  Result<> erase_from_archive(std::uint64_t erased_records, ProgressMeter& progress);

  Core& core_;
  const std::shared_ptr<StreamLog> log_;
  const std::shared_ptr<Archiver> archiver_;
  std::vector<std::shared_ptr<PartitionWriter>> writers_;

  mutable std::mutex mutex_;
  StreamConfig config_;
  Background background_ = Background::kHeld;
  // In the order they asked, so that a busy partition cannot starve another.
  std::deque<std::uint32_t> to_rewrite_;
  std::vector<bool> is_to_rewrite_;
  // What a rewrite may read and write without a pause, to keep up with appends.
  std::uint64_t unpaced_bytes_ = 0;
  bool rewriting_ = false;
  std::uint64_t limits_round_ = 0;

  std::mutex replica_mutex_;  // So that replicas wait for each other. Taken before the next.
  std::mutex request_mutex_;  // Held by a caller for the whole of its rewrite or pause.
  std::atomic<bool> stopping_ = false;

  std::mutex step_mutex_;  // Guards the members below.
  std::optional<RewriteJob> job_;
  bool job_is_callers_ = false;
  // By the AgeClock, each partition's first record was appended no earlier than this.
  std::vector<std::int64_t> oldest_age_ns_;
};

}  // namespace sluice::engine
