#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/segment/open_segment.h"

namespace sluice::engine {

// What the index of some records says of their times and tags.
struct SegmentSurvey {
  std::int64_t min_time_ns = index::kLatestNs;
  std::int64_t max_time_ns = index::kEarliestNs;
  std::uint64_t chunks = 0;
  std::uint64_t unsurveyed_chunks = 0;
  index::Census census;
};

// One of a partition's segments. It costs a few words until it is opened. Its name is never reused,
// so opening it gives its own bytes, or kNotFound once it has been deleted.
// Threads: any but a worker.
class Segment {
 public:
  // One that has a successor, which starts at `end_offset`.
  Segment(std::shared_ptr<const SegmentContext> context, const SegmentName& name,
          std::uint64_t end_offset);
  // The last one, whose index stays in memory and grows.
  Segment(std::shared_ptr<const SegmentContext> context, const SegmentName& name,
          std::shared_ptr<index::SegmentIndex> index, const std::optional<SegmentHeader>& header);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const SegmentName& name() const { return name_; }
  std::uint64_t base_offset() const { return name_.base_offset; }
  std::string path() const { return context_->path(name_); }

  // A writer also stores the index of a sealed segment, if it had to be rebuilt.
  Result<std::shared_ptr<OpenSegment>> open();

  // Empty if it is damaged. This reads no index.
  Result<std::optional<SegmentHeader>> header();
  // Of a sealed segment that has been open before. A gap at its end counts as loss.
  std::optional<index::Summary> known_summary() const;
  // Of a whole sealed segment. Null until it is remembered.
  std::shared_ptr<const SegmentSurvey> known_survey() const;
  void remember_survey(std::shared_ptr<const SegmentSurvey> survey);
  // What a sealed segment and its index take, on the disk or else in the archive.
  std::uint64_t files_bytes();
  // A segment may be both.
  Result<bool> is_local() const { return has_file(Layout::kLogSuffix); }
  Result<bool> is_archived() const { return has_file(Layout::kStubSuffix); }

  // Whether its header proves that no earlier segment has a record within `times`.
  bool rules_out_earlier(const index::TimeBounds& times);

  // Has the next open() of a sealed segment rebuild its index.
  void report_bad_index();

  void close_if_idle();
  // If its log has left the disk, only its present readers keep that space in use.
  void close_if_evicted();

  // It has a successor now. `used_bytes` is given if its file is larger than that.
  void seal(std::uint64_t end_offset, std::optional<std::uint64_t> used_bytes);
  // Cuts the file and stores the index, which need not hold up the successor's first run. It can
  // be read meanwhile.
  void finish_sealing();
  // It is no longer part of the partition, so only its present readers keep its files open.
  void retire();

 private:
  Result<bool> has_file(std::string_view suffix) const {
    return context_->source->has_file(context_->partition, name_, suffix);
  }
  Result<std::shared_ptr<OpenSegment>> load();
  void remember_summary(const index::SegmentIndex& index);

  const std::shared_ptr<const SegmentContext> context_;
  const SegmentName name_;

  std::mutex sealing_mutex_;  // Held during finish_sealing, and taken before `mutex_`.
  mutable std::mutex mutex_;  // Held while it loads.
  bool is_half_sealed_ = false;
  std::optional<std::uint64_t> used_bytes_;
  std::uint64_t end_offset_ = 0;
  std::shared_ptr<index::SegmentIndex> growing_index_;
  std::optional<SegmentHeader> header_;  // If it is intact, and has been seen.
  std::weak_ptr<OpenSegment> open_;
  std::optional<index::Summary> summary_;
  std::optional<std::uint64_t> files_bytes_;
  std::shared_ptr<const SegmentSurvey> survey_;
  bool index_is_bad_ = false;
  bool retired_ = false;
};

std::string stray_damage_notice(const std::string& path);

// Writes all of an index to its file, and has it flushed in the background if that pays.
Result<> store_whole_index(const SegmentContext& context, const SegmentName& name,
                           index::SegmentIndex& index, io::Duration flush_delay = {});

}  // namespace sluice::engine
