#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/directory/layout.h"
#include "engine/directory/partition_state.h"
#include "io/runtime.h"
#include "sluice/error.h"

namespace sluice::engine {

// What three clocks showed at one moment. See AgeClock.
struct ClockAnchor {
  std::uint64_t boot_id = 0;
  std::int64_t uptime_ns = 0;
  std::int64_t wall_ns = 0;
  std::int64_t age_ns = 0;
};

// The stream's state file: a header, then a slot for each partition. Each holds two copies, lies
// within one sector and is updated in place, so a full disk cannot get in the way.
//
// A stream of many partitions also lists the slots that were written last, so that another process
// can tell which have changed without reading them all.
// Threads: any but a worker.
class StateFile {
 public:
  static constexpr std::size_t kHeaderBytes = 512;
  static constexpr std::size_t kSlotBytes = 128;

  struct Header {
    bool both_intact = false;
    std::optional<ClockAnchor> anchor;  // Empty if it is damaged, or of version 1.
  };

  // The list is a ring. The change with a number takes the place of the one a lap before it.
  static constexpr std::uint32_t kChangesListed = 256;
  struct Change {
    std::uint32_t number = 0;
    std::uint32_t partition = 0;
    friend bool operator==(const Change&, const Change&) = default;
  };
  using Changes = std::array<Change, kChangesListed>;

  StateFile(io::Runtime& runtime, const Layout& layout, std::uint64_t stream_id,
            std::uint32_t partition_count)
      : runtime_(runtime),
        path_(layout.file(Layout::kState)),
        stream_id_(stream_id),
        partition_count_(partition_count) {}

  static std::string initial_bytes(std::uint64_t stream_id, std::span<const PartitionState> states,
                                   const ClockAnchor& anchor);

  const std::string& path() const { return path_; }

  // Fails if it is another stream's, or of a later version.
  Result<Header> read_header();

  // For an observer: true if the file is missing, or is no longer the one that was read last.
  bool was_removed();

  // Empty if the file is missing or both copies are bad.
  Result<std::optional<PartitionState>> read(std::uint32_t partition);
  Result<bool> both_copies_intact(std::uint32_t partition);
  // These two are for noticing what changes. The slots are as they are stored.
  Result<std::string> read_slots();
  Result<std::optional<Changes>> read_changes();

  // For the holder of the WriterLock. Makes the file if need be.
  Result<> begin_writing();
  // Others see these two at once, and they are durable after sync().
  Result<> write_header(const ClockAnchor& anchor);
  Result<> write(std::uint32_t partition, const PartitionState& state);
  Result<> sync();
  // For a caller that has it flushed with others.
  Result<std::shared_ptr<io::File>> file_to_sync();
  // The kernel tells of a lost write only once, and perhaps to another caller's sync.
  std::uint64_t failed_syncs() const { return failed_syncs_; }
  void note_failed_sync() { ++failed_syncs_; }
  Result<> check_no_sync_failed_since(std::uint64_t failed_syncs) const;
  void end_writing();

 private:
  enum class Half { kFirst, kSecond };

  std::uint64_t slot_position(std::uint32_t partition, Half half) const;
  std::uint64_t changes_position() const { return slot_position(partition_count_, Half::kSecond); }
  bool lists_changes() const;
  static std::string slot_bytes(std::uint64_t stream_id, std::uint32_t partition, Half half,
                                const PartitionState& state);
  // Fills in that half of `state`, and returns how many of its two copies are intact.
  Result<int> read_half(std::uint32_t partition, Half half, int copies_wanted,
                        PartitionState& state);
  Result<std::string> read_bytes(std::uint64_t position, std::size_t size_bytes);
  Result<std::shared_ptr<io::File>> file_to_write();  // Needs `mutex_`.

  io::Runtime& runtime_;
  const std::string path_;
  const std::uint64_t stream_id_;
  const std::uint32_t partition_count_;

  std::atomic<std::uint64_t> failed_syncs_ = 0;
  std::mutex mutex_;
  std::shared_ptr<io::File> file_;
  bool writing_ = false;
  std::optional<std::uint32_t> next_change_;  // Empty if no list is kept.
};

}  // namespace sluice::engine
