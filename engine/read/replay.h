#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "engine/partition/stream_log.h"
#include "engine/read/cursor.h"
#include "engine/read/decoder.h"
#include "engine/read/filter_plan.h"
#include "engine/read/paced_queue.h"
#include "engine/read/planner.h"
#include "engine/read/read_pool.h"
#include "sluice/reader.h"

namespace sluice::engine {

class Merge;

// The workings of a Reader: a pipeline of windows, which its partitions take turns to fill.
// It reads ahead only as its caller proves to want more, so that a seek costs one small read.
class Replay {
 public:
  static Result<std::unique_ptr<Replay>> start(std::shared_ptr<StreamLog> log, ReadPool& pool,
                                               const ReaderOptions& options);
  // For the engine's own reading. It does not follow, is left out of the metrics, and reads nothing
  // ahead, so that its caller sets the pace.
  static Result<std::unique_ptr<Replay>> start_own(std::shared_ptr<StreamLog> log, ReadPool& pool,
                                                   ReaderOptions options);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay();

  Result<Slice> next();
  Result<Slice> next(io::Deadline deadline);
  Result<Slice> try_next();
  Result<int> descriptor();
  // Even with skip_damaged: the device may read those blocks at the next try.
  void fail_on_read_errors() { skip_bad_blocks_ = false; }
  // Has a seek by time look no earlier than this.
  void seek_from(std::uint64_t offset);
  // Keeps each read short, so that a confirm never waits long behind one.
  void read_in_small_steps();
  // Reads even the newest writes from the device, where they may be damaged.
  void bypass_cache() { planner_.bypass_cache(); }
  // Delivers nothing more of the partition, not even what it has read ahead, until resume_at.
  // Both pass over a partition that it does not read.
  void suspend(std::uint32_t partition);
  void resume_at(const Position& position);
  ReaderStats stats() const { return stats_; }
  std::vector<std::string> unmatched_names() const;
  std::vector<std::string> type_hints() const {
    return condition_ ? condition_->type_hints() : std::vector<std::string>();
  }

  // The rest is for a Merge, which has one cursor read at a time.
  enum class Wait { kForDevice, kNever };
  enum class Progress { kRead, kPending, kAtEnd };
  struct Findings {
    std::deque<Result<Slice>> slices;
    std::size_t held_bytes = 0;  // That they keep alive.
  };
  std::deque<Cursor>& cursors() { return cursors_; }
  // After kPending, the next call must be for the same cursor.
  Result<Progress> read_window(std::size_t cursor, Wait wait, Findings& into);
  // Has the cursor read just these offsets.
  void aim(std::size_t number, OffsetRange stretch);
  // See Planner::find_last_stretch. It raises `target_bytes` for the next time.
  Result<OffsetRange> aim_at_last_stretch(std::size_t number, OffsetRange within,
                                          std::size_t& target_bytes, bool may_pinpoint);
  // Those that were at their end, and may have more now.
  std::vector<std::size_t> take_idle_cursors();

 private:
  static constexpr std::size_t kSmallWindowBytes = std::size_t{64} << 10;

  static Result<std::unique_ptr<Replay>> start_at_last(std::shared_ptr<StreamLog> log,
                                                       ReadPool& pool, ReaderOptions options);
  Replay(std::shared_ptr<StreamLog> log, ReadPool& pool, const ReaderOptions& options,
         FilterPlan plan, std::size_t cursor_count);

  Result<Snapshot> snapshot_of(PartitionLog& log, PartitionLog::Look look) const;
  // It may lack its last segment, if `place` is before that.
  Result<Snapshot> snapshot_at(const Place& place, PartitionLog& log,
                               PartitionLog::Look look) const;
  Result<> add_cursor(std::uint32_t partition, const ReaderOptions& options);
  Result<> turn_back(const ReaderOptions& options);
  std::optional<std::size_t> cursor_of(std::uint32_t partition) const;

  Result<Slice> step(Wait wait);
  // As step, and at the end makes sure that the descriptor is set when there is more.
  Result<Slice> step_or_subscribe(Wait wait);

  Result<Slice> next_in_turn(Wait wait);
  void fill_pipeline();
  bool has_room() const;
  // False if the cursor is at its end.
  bool begin_window(std::size_t number);
  void take_wakeups();
  void rejoin_idle_cursors();
  Result<bool> plan(Cursor& cursor, Window& window);
  // True if what the cursor comes to next is news, which the window then holds.
  static Result<bool> plan_news(Cursor& cursor, Window& window);
  Result<> start_reads(Window& window);
  Result<> start_fetches(Window& window);
  Result<> await(Window& window, Wait wait);
  void await_fetches(Window& window, Wait wait);
  void release_buffers();

  // Turns it into slices in `ready_`, and returns how much memory they keep alive.
  std::size_t finish_oldest_window();
  void read_further_ahead(const Window& window);
  // A missing object is damage to all that is left of its segment.
  void report_missing_object(Cursor& cursor, const Window& window);
  Result<> deliver(Cursor& cursor, const Window& window, const Decoded& decoded);
  Result<> deliver_records(Cursor& cursor, const Window& window, const Decoded& decoded);
  Result<> report_damage(Cursor& cursor, const Window& window, const Loss& loss,
                         std::uint64_t resume_offset);
  Position position(const Cursor& cursor, std::uint64_t offset) const;

  void count_chunks(const Cursor& cursor, const Window& window, const Decoded& decoded);
  void count_records(const Slice& slice);

  void drop_windows();
  std::size_t grown(std::size_t window_bytes) const {
    return std::clamp(4 * window_bytes, kSmallWindowBytes, max_window_bytes_);
  }

  const std::shared_ptr<StreamLog> log_;
  ReadPool& pool_;
  const bool follow_;
  const bool skip_damaged_;
  bool skip_bad_blocks_;
  const bool began_with_seek_;
  bool counted_ = true;
  FilterPlan plan_;
  std::optional<Condition> condition_;
  ReaderStats stats_;
  Planner planner_;
  Decoder decoder_;

  std::deque<Cursor> cursors_;
  std::deque<std::size_t> rotation_;  // The cursors that are not known to be at their end.
  std::vector<std::size_t> idle_;     // Those at their end that must be looked at to learn of more.
  std::size_t windows_since_rejoin_ = 0;
  std::size_t depth_ = 1;
  std::size_t max_depth_ = 8;
  std::size_t window_bytes_ = 1;
  std::size_t max_window_bytes_ = std::size_t{1} << 20;

  std::shared_ptr<Wakeups> wakeups_;
  std::optional<PacedQueue> queue_;
  std::optional<io::BufferPool> fetch_buffers_;
  std::vector<std::shared_ptr<Fetch>> awaited_indexes_;  // See Impatience.
  std::deque<Window> windows_;
  std::deque<Result<Slice>> ready_;
  std::unique_ptr<Merge> merge_;  // Null if the partitions take turns.
};

}  // namespace sluice::engine
