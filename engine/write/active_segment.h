#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "engine/partition/partition_log.h"
#include "engine/write/write_head.h"
#include "io/buffer_pool.h"

namespace sluice::engine {

// The segment that a partition appends to: where its next run goes, the space set aside for it, and
// when it gives way to the next.
// Threads: its worker, or the housekeeper while nothing is in flight.
class ActiveSegment {
 public:
  // A run that is ready to be written.
  struct Write {
    std::shared_ptr<io::Buffer> buffer;
    PlacedRun run;
  };

  // `sharers` partitions draw on the same free space.
  ActiveSegment(std::shared_ptr<PartitionLog> log, std::uint32_t sharers)
      : log_(std::move(log)), sharers_(sharers) {}

  // From any thread.
  void set_size_limit(std::uint64_t size_bytes) { limit_bytes_ = size_bytes; }

  bool is_recovered() const { return head_.has_value(); }
  bool is_open() const { return head_ && head_->file; }

  // The calls below need it to be recovered.
  const Tail& tail() const { return head_->tail; }
  const std::shared_ptr<io::File>& file() const { return head_->file; }
  ProducerTable& producers() { return head_->producers; }
  // What a writer that has nothing in flight has promised.
  Promised promised() const;

  std::uint64_t room_bytes() const;
  // A segment takes its first run whatever the size, and its producer marks do not count.
  bool is_too_full_for(std::size_t size_bytes) const;
  // Within a segment append times never go back, and all differ from the AgeClock by one skew.
  bool suits(const AgeClock::Reading& now) const;

  // Moves the tail past the run.
  Result<Write> place(RunEncoder& run, io::BufferPool& buffers, Codec codec, Packing packing,
                      std::int64_t wall_ns, std::uint64_t flushed_offset);
  // The step that sets more space aside, if it is time to. It blocks, and may run beside writes.
  std::optional<io::Task> claim_space(std::uint64_t dispatched_bytes);

  // These block.
  Result<> recover(const std::optional<Promised>& promised);
  // Opens the file for a share of `first_bytes`, in a new segment if need be. True if it is new.
  // After a failure it must be recovered again.
  Result<bool> open_for(std::size_t first_bytes);
  // Gives back the descriptor, and the space that was set aside beyond the end.
  void release();
  // Publishes the partition as closed. The state file is left for the caller to sync.
  Result<> close();

 private:
  Result<bool> roll_or_reopen(std::size_t first_bytes);
  Result<> roll();
  Result<SegmentName> make_way(const Snapshot& snapshot);
  SegmentHeader next_header(const Snapshot& snapshot, const AgeClock::Reading& now) const;
  Result<std::string> encode_start(const Snapshot& snapshot, SegmentHeader& header);
  void forget();

  const std::shared_ptr<PartitionLog> log_;
  const std::uint32_t sharers_;
  std::atomic<std::uint64_t> limit_bytes_ = limits::kMaxSegmentBytes;
  std::optional<WriteHead> head_;
};

}  // namespace sluice::engine
