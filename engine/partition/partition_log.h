#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/counters.h"
#include "engine/base/wait_list.h"
#include "engine/directory/stream_context.h"
#include "engine/segment/segment.h"
#include "index/page.h"
#include "io/buffer_pool.h"
#include "io/mailbox.h"

namespace sluice::engine {

// A write buffer that may still be in the cache.
struct CachedWrite {
  std::weak_ptr<io::Buffer> buffer;
  std::uint64_t position = 0;  // In the segment's file, of the buffer's first byte.
};

struct ConfirmedRun {
  index::Page page;
  CachedWrite write;
};

// A partition as it was found on disk.
struct PartitionContents {
  // `last` is the segment at the end of `base_offsets`, if there is any.
  static PartitionContents assemble(const std::shared_ptr<StreamContext>& stream,
                                    std::uint32_t partition,
                                    std::span<const std::uint64_t> base_offsets,
                                    const std::optional<OpenSegment::Loaded>& last,
                                    const std::optional<PartitionState>& published);

  std::vector<std::shared_ptr<Segment>> segments;
  std::shared_ptr<index::SegmentIndex> last_index;
  PartitionState state;
  // Set if salvage took for the end what may only be a block that it could not read.
  std::optional<Error> doubt_of_end;
};

// What one process knows of a partition: its segments, and how far it may be read.
//
// The worker hands over confirmed runs without a lock. Whoever next needs to know takes them in.
// Threads: any but a worker, except where noted.
class PartitionLog {
 public:
  // How hard a follower looks for news. A writer always knows.
  enum class Look { kNot, kIfTold, kNow };

  // The segment that covers an offset, or null if none does, and where that stretch ends.
  struct Stretch {
    std::shared_ptr<Segment> segment;
    std::uint64_t end_offset = 0;
  };

  PartitionLog(std::shared_ptr<StreamContext> stream, std::uint32_t partition)
      : stream_(std::move(stream)), partition_(partition) {}

  const std::shared_ptr<StreamContext>& stream() const { return stream_; }
  std::uint32_t partition() const { return partition_; }

  // Loads the partition if need be, which the calls below depend on.
  Result<PartitionState> state(Look look);
  // The same, but fails with kIo if an unreadable block may hide records beyond its end.
  Result<PartitionState> certain_state(Look look);
  // Empty if it has not been loaded.
  std::optional<PartitionState> known_state();
  // Runs `look` on the latest state, and again if it fails because files were trimmed or rewritten.
  template <typename Body>
  auto with_steady_view(Body look) -> decltype(look(PartitionState{})) {
    for (PartitionState before = SLUICE_TRY(state(Look::kNow));;) {
      auto seen = look(before);
      if (seen) return seen;
      const PartitionState after = SLUICE_TRY(state(Look::kNow));
      if (!after.explains(&seen.error(), std::exchange(before, after))) return seen;
    }
  }
  Stretch stretch_at(std::uint64_t offset);
  std::vector<std::shared_ptr<Segment>> segments();
  // Null before the first append.
  std::shared_ptr<index::SegmentIndex> last_index();
  CachedWrite cached_write(std::uint64_t first_offset);
  Result<ProducerTable> producers();
  Result<std::optional<Mark>> mark_of(std::string_view name);

  // From any thread.
  PartitionCounters& counters() { return counters_; }
  WaitList& waiters() { return waiters_; }
  std::atomic<std::uint32_t>& reader_count() { return reader_count_; }
  // Tells a follower that the files have changed.
  void note_change();

  // From the worker.
  void confirm(ConfirmedRun run) { confirmed_.push(std::move(run)); }
  // True if that is news.
  bool set_flushed(std::uint64_t offset) { return flushed_offset_.exchange(offset) != offset; }

  // From the writer's housekeeping, while its worker has nothing in flight.
  void replace(PartitionContents contents, ProducerTable producers);
  void add_segment(const SegmentHeader& header);
  void mark_closed();

  // The writer holds this, outside every other lock, while it changes which files there are.
  std::mutex& structure_mutex() { return structure_mutex_; }
  // Moves the first offset on, as far as records are flushed. True if segments dropped out.
  bool trim(std::uint64_t first_offset);
  // Files below this offset are about to change: a reader that meets a fault must look again.
  void expect_rewrite(std::uint64_t end_offset);
  // One file now stands for the sealed segments in this range.
  void note_rewritten(std::uint64_t base_offset, std::uint64_t end_offset);
  void note_rewritten_up_to(std::uint64_t offset);

  // Writes the partition's slot in the state file, and returns what it wrote.
  Result<PartitionState> publish();
  // The same, if records have been confirmed since. A failure is the Publisher's to report.
  void publish_confirms();
  // Closes the files that no reader is using.
  void close_idle_files();

 private:
  struct Observed {
    std::optional<PartitionState> published;
    bool writer_publishing = false;
    friend bool operator==(const Observed&, const Observed&) = default;
  };

  Result<ProducerTable> read_producers();
  Result<> refresh();
  Result<Observed> observe();
  Result<PartitionContents> read_contents(const Observed& observed);
  Result<> follow(const PartitionState& published);
  void install(PartitionContents contents);
  // Locks `mutex_`, with the worker's runs taken in.
  std::unique_lock<std::mutex> lock_current();

  const std::shared_ptr<StreamContext> stream_;
  const std::uint32_t partition_;

  PartitionCounters counters_;
  WaitList waiters_;
  std::atomic<std::uint32_t> reader_count_ = 0;
  std::atomic<bool> changed_ = true;
  io::Mailbox<ConfirmedRun> confirmed_;
  std::atomic<std::uint64_t> flushed_offset_ = 0;

  std::mutex structure_mutex_;
  std::mutex publish_mutex_;
  std::atomic<std::uint64_t> published_offset_ = 0;

  std::mutex load_mutex_;  // Held during I/O, and taken before `mutex_`.
  std::atomic<bool> loaded_ = false;
  std::optional<Observed> observed_;  // Empty if the files must be read again.

  std::mutex mutex_;  // Never held during I/O.
  PartitionContents contents_;
  std::deque<std::pair<std::uint64_t, CachedWrite>> cached_writes_;  // By first offset.
  std::size_t cached_writes_after_pruning_ = 0;
  std::optional<ProducerTable> producers_;  // A writer's, once it is known.
};

}  // namespace sluice::engine
