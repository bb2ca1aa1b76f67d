#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "engine/directory/layout.h"
#include "io/runtime.h"
#include "sluice/error.h"

namespace sluice::engine {

// What the writer publishes about one partition.
struct PartitionState {
  // A writer has it in use, or did not close it.
  static constexpr std::uint32_t kOpen = 1;

  std::uint64_t first_offset = 0;
  std::uint64_t confirmed_offset = 0;  // Readers may go up to here.
  std::uint64_t flushed_offset = 0;    // Anything unreadable below this is damage.
  std::uint64_t segment_base = 0;      // Of the segment that is being written.
  std::uint64_t rewritten_offset = 0;  // Regrouping or compaction has dealt with all below this.
  std::uint32_t revision = 0;          // Goes up when sealed segments are replaced.
  std::uint32_t epoch = 0;
  std::uint32_t flags = 0;
  std::uint32_t reserved = 0;

  bool open() const { return (flags & kOpen) != 0; }
  // Whether the same files hold the same offsets, but for what has been appended.
  bool same_history(const PartitionState& other) const {
    return epoch == other.epoch && revision == other.revision && first_offset == other.first_offset;
  }
  // Whether `error` may only mean that the files changed between `before` and this. A last segment
  // that is wholly trimmed is deleted at the next roll, which leaves the history as it was.
  bool explains(const Error* error, const PartitionState& before) const {
    return !same_history(before) || (error != nullptr && error->code == ErrorCode::kNotFound &&
                                     segment_base != before.segment_base);
  }
  friend bool operator==(const PartitionState&, const PartitionState&) = default;
};

// The stream's state file: a header, then a slot for each partition. A slot holds two copies and
// lies within one sector, and is updated in place, so a full disk cannot get in the way.
// Threads: any but a worker.
class StateFile {
 public:
  static constexpr std::size_t kHeaderBytes = 512;
  static constexpr std::size_t kSlotBytes = 128;

  StateFile(io::Runtime& runtime, const Layout& layout, std::uint64_t stream_id)
      : runtime_(runtime), path_(layout.file(Layout::kState)), stream_id_(stream_id) {}

  static std::string initial_bytes(std::uint64_t stream_id, std::uint32_t partitions);

  const std::string& path() const { return path_; }

  // Whether the header is there in full. Fails if it is another stream's, or of a later version.
  Result<bool> check_header();

  // For a follower: true if the file is missing, or is no longer the one that was read last.
  bool was_removed();

  // Empty if the file is missing or both copies are bad.
  Result<std::optional<PartitionState>> read(std::uint32_t partition);
  Result<bool> both_copies_intact(std::uint32_t partition);
  // The slots as they are stored, for noticing which ones change.
  Result<std::string> read_slots(std::uint32_t partitions);

  // For the holder of the WriterLock. Makes the file and its header if need be.
  Result<> begin_writing();
  // Others see it at once, and it is durable after sync().
  Result<> write(std::uint32_t partition, const PartitionState& state);
  Result<> sync();
  void end_writing();

 private:
  Result<std::string> read_bytes(std::uint64_t position, std::size_t size_bytes);
  Result<std::shared_ptr<io::File>> file_to_write();

  io::Runtime& runtime_;
  const std::string path_;
  const std::uint64_t stream_id_;

  std::mutex mutex_;
  std::shared_ptr<io::File> file_;
  bool writing_ = false;
};

}  // namespace sluice::engine
