#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "engine/directory/stream_context.h"
#include "engine/segment/scanner.h"
#include "engine/segment/segment_file.h"
#include "index/segment_index.h"

namespace sluice::engine {

// A segment that can be read: its file and its index.
// Threads: any but a worker.
class OpenSegment {
 public:
  enum class Trust {
    kDirectory,  // Pages are checked when they are used.
    kNothing,    // Every page is checked now.
  };

  struct Loaded {
    std::shared_ptr<OpenSegment> segment;
    ScanOutcome scan;
    bool index_was_complete = false;
  };

  // Takes what the index file has, and scans the segment for the rest.
  static Result<Loaded> load(StreamContext& stream, SegmentFile file, ScanBounds bounds,
                             Trust trust);

  OpenSegment(StreamContext& stream, SegmentFile file, std::shared_ptr<index::SegmentIndex> index);

  const SegmentFile& file() const { return file_; }
  const std::shared_ptr<index::SegmentIndex>& index() const { return index_; }

  // Reads a page from the index file. A bad one is made again from the segment; the result is
  // false then, and the page may end early if the segment is damaged too.
  Result<bool> read_page(const index::SegmentIndex::Found& found, index::Page& into);

  // Visits the runs that overlap the offsets from `from_offset` up to `end_offset`, in the pages
  // that `wants_page` accepts; if it is empty, in all.
  Result<> for_each_run(std::uint64_t from_offset, std::uint64_t end_offset,
                        const std::function<bool(const index::SegmentIndex::Found&)>& wants_page,
                        const std::function<Result<>(const index::RunEntry&,
                                                     std::span<const index::ChunkEntry>)>& visit);

  // Extends the index over what another process has confirmed. One caller at a time.
  Result<> follow(std::uint64_t confirmed_offset);

  // Applies the producer marks of this segment's runs.
  Result<> apply_run_marks(ProducerTable& producers);

 private:
  Result<std::shared_ptr<io::File>> index_file();
  Result<ScanOutcome> index_the_rest(ScanBounds bounds);

  io::Disk& disk_;
  const std::string index_path_;
  const SegmentFile file_;
  const std::shared_ptr<index::SegmentIndex> index_;

  std::mutex mutex_;
  std::shared_ptr<io::File> index_file_;
};

// One of a partition's segments. It costs a few words until it is opened.
// Threads: any but a worker.
class Segment {
 public:
  // One that has a successor, which starts at `end_offset`.
  Segment(std::shared_ptr<StreamContext> stream, std::uint32_t partition, std::uint64_t base_offset,
          std::uint64_t end_offset);
  // The last one, whose index stays in memory and grows.
  Segment(std::shared_ptr<StreamContext> stream, std::uint32_t partition,
          std::shared_ptr<index::SegmentIndex> index, const std::optional<SegmentHeader>& header);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  std::uint64_t base_offset() const { return base_offset_; }
  std::string path() const;

  // A writer also stores the index of a sealed segment, if it had to be rebuilt.
  Result<std::shared_ptr<OpenSegment>> open();

  // Of a sealed segment that has been open before. A gap at its end counts as loss.
  std::optional<index::Summary> known_summary() const;

  // Whether its header proves that no earlier segment has a record within `times`.
  bool rules_out_earlier(const index::TimeBounds& times);

  // Has the next open() of a sealed segment rebuild its index.
  void report_bad_index();

  void close_if_idle();

  // It has a successor now.
  void seal(std::uint64_t end_offset);

 private:
  Result<std::shared_ptr<OpenSegment>> load();
  void remember_summary(const index::SegmentIndex& index);

  const std::shared_ptr<StreamContext> stream_;
  const std::uint32_t partition_;
  const std::uint64_t base_offset_;

  mutable std::mutex mutex_;  // Held while it loads.
  std::uint64_t end_offset_ = 0;
  std::shared_ptr<index::SegmentIndex> growing_index_;
  std::optional<SegmentHeader> header_;  // If it is intact, and has been seen.
  std::weak_ptr<OpenSegment> open_;
  std::optional<index::Summary> summary_;
  bool index_is_bad_ = false;
};

std::string stray_damage_notice(const std::string& path);

// Writes all of an index to its file, and has it flushed in the background.
Result<> store_whole_index(StreamContext& stream, std::uint32_t partition,
                           index::SegmentIndex& index, io::Duration flush_delay = {});

// What deduplication remembers at the end of the last of `segments`.
Result<ProducerTable> load_producers(StreamContext& stream,
                                     std::span<const std::shared_ptr<Segment>> segments);

}  // namespace sluice::engine
