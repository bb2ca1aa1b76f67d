#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "engine/base/key_map.h"
#include "engine/format/config_format.h"
#include "engine/maintain/key_spill.h"
#include "engine/maintain/matches.h"
#include "engine/maintain/segment_copy.h"
#include "engine/partition/stream_log.h"
#include "engine/read/replay.h"

namespace sluice::engine {

// Rewrites the sealed segments of one partition, oldest first, in steps of at most about a run:
// regroups small runs, merges small segments, leaves out trimmed records, and on a compacted stream
// drops what is superseded. One that erases records otherwise rewrites only what it must.
//
// Compaction maps the keys that are new since the last one, and then filters every segment by that
// map. If they do not fit in memory, it starts again with a KeySpill. If the disk has no room for
// that, it goes in passes, each with as many keys as fit.
class RewriteJob {
 public:
  enum class Effort { kWhereItPays, kAll };

  RewriteJob(std::shared_ptr<StreamLog> stream, std::uint32_t partition, StreamConfig config,
             Effort effort, ReadPool& pool, std::size_t key_memory_bytes);

  // Before the first step, with Effort::kAll.
  void erase(Filter filter) { erasure_ = std::move(filter); }
  // Before the first step. Unless it erases, it leaves alone what is archived or lies before
  // `ready_offset`. With a cutoff, if any segments are due for the archive, it does just those.
  void mind_archive(std::uint64_t ready_offset, std::optional<std::int64_t> cutoff_ns) {
    ready_offset_ = ready_offset;
    archive_cutoff_ns_ = cutoff_ns;
  }

  // False when the job is done. It can be dropped between any two steps, and after an error must
  // be.
  Result<bool> step();

  std::uint32_t partition() const { return log_.partition(); }
  std::uint64_t io_bytes() const { return io_bytes_ + (spill_ ? spill_->io_bytes() : 0); }
  std::uint64_t records_dropped() const { return records_dropped_; }  // By compaction.
  std::uint64_t records_erased() const { return records_erased_; }
  // Once it is done, the segments before this are ready for the archive.
  std::optional<std::uint64_t> readied_offset() const {
    return is_for_archive_ ? std::optional(end_offset_) : std::nullopt;
  }

 private:
  enum class Phase { kStart, kMapKeys, kSpillKeys, kSortOutKeys, kChoose, kCopy, kDone };

  struct Input {
    std::shared_ptr<Segment> segment;
    std::uint64_t base_offset = 0;
    std::uint64_t end_offset = 0;
    std::uint64_t size_bytes = 0;
    std::int64_t clock_skew_ns = 0;
    std::int64_t header_append_time_ns = 0;
    bool gains_from_rewrite = false;
    bool has_trimmed_records = false;
  };

  // What has gone into `builder_`.
  struct Output {
    std::uint64_t end_offset = 0;
    std::uint64_t records_dropped = 0;
    std::uint64_t records_erased = 0;
    Dropped dropped;
    bool differs = false;  // From its input, enough to be worth a swap.
  };

  Result<> start();
  static bool compaction_pays(const Snapshot& snapshot);
  Result<> begin_pass();
  Result<> map_keys();
  // False if the disk has no room for it.
  Result<bool> begin_spill();
  Result<> spill_keys();
  Result<> sort_out_keys();
  Result<> choose();
  Result<bool> disk_has_room_for(const Input& input);
  bool may_extend_output(const Input& input) const;
  Result<bool> is_wanted(const Input& input);
  Result<> begin_copy(const Input& input);
  Result<> copy();
  Result<> copy_record(const RecordView& record);
  Result<bool> is_outdated(const RecordView& record);
  Result<> finish_output();
  Result<> finish_pass();
  void drop_keys();

  // The sealed segment at or after `offset`, if there is one before the end of the job.
  Result<std::optional<Input>> input_at(std::uint64_t offset);
  bool is_small(const Input& input) const {
    return input.size_bytes < segment_limit_bytes(config_) / 2;
  }
  bool only_erases() const { return erasure_ && !config_.compact; }
  Result<Matches> matches_in(const Input& input) const;
  Result<> read(std::uint64_t from_offset, std::uint64_t end_offset);
  Result<Slice> next_slice();

  const std::shared_ptr<StreamLog> stream_;
  PartitionLog& log_;
  const StreamConfig config_;
  const Effort effort_;
  ReadPool& pool_;
  const std::size_t key_memory_bytes_;
  std::optional<Filter> erasure_;
  std::uint64_t ready_offset_ = 0;
  std::optional<std::int64_t> archive_cutoff_ns_;
  bool is_for_archive_ = false;

  Phase phase_ = Phase::kStart;
  std::uint64_t end_offset_ = 0;  // Where the sealed segments ended at the start.
  std::uint64_t pass_end_offset_ = 0;
  std::uint64_t merge_from_offset_ = 0;   // See find_merge_start.
  std::uint64_t offset_ = 0;              // The next input is the one that holds this.
  std::int64_t tombstone_cutoff_ns_ = 0;  // By the AgeClock.
  KeyHasher hash_key_;
  // A compaction has one of these two.
  std::optional<KeyMap> keys_;
  std::optional<KeySpill> spill_;
  bool may_spill_ = true;
  std::set<std::uint64_t> damaged_;  // Base offsets of inputs that are left as they are.

  Input input_;
  std::unique_ptr<Replay> replay_;
  std::optional<Matches> to_erase_;
  std::unique_ptr<SegmentBuilder> builder_;
  std::optional<SegmentCopy> copy_;
  Output output_;

  std::uint64_t io_bytes_ = 0;
  std::uint64_t records_dropped_ = 0;
  std::uint64_t records_erased_ = 0;
};

}  // namespace sluice::engine
