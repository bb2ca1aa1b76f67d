#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "engine/directory/segment_name.h"
#include "sluice/error.h"

namespace sluice::engine {

// The names of a stream's files. None comes from a user's text.
class Layout {
 public:
  static constexpr std::string_view kConfig = "config";
  static constexpr std::string_view kState = "state";
  static constexpr std::string_view kLock = "lock";
  // The socket on which the writer admits guests.
  static constexpr std::string_view kGuests = "guests";
  // A directory of files that any process may write.
  static constexpr std::string_view kConsumers = "consumers";
  // The config's name while the stream is being deleted, or restored.
  static constexpr std::string_view kDeleted = "deleted";
  // A file that is being written, and gets its real name once it is whole and flushed.
  static constexpr std::string_view kUnfinished = "unfinished";
  // Which of an archive's copies this directory is, and the same while it is being written.
  static constexpr std::string_view kArchive = "archive";
  static constexpr std::string_view kNextArchive = "next-archive";
  // Space that is given up on a full disk, so that uploads can still be recorded.
  static constexpr std::string_view kReserve = "reserve";

  // A directory with a file for each partition. A stream that has it is replicated.
  static constexpr std::string_view kReplica = "replica";

  static constexpr std::string_view kPartitionPrefix = "partition-";
  static constexpr std::string_view kLogSuffix = ".log";
  static constexpr std::string_view kIndexSuffix = ".idx";
  // Says that a segment is in the archive, and where. It stands for one whose log has gone.
  static constexpr std::string_view kStubSuffix = ".stub";
  static constexpr std::string_view kNextStub = "next-stub";
  // The next segment, until its header is flushed.
  static constexpr std::string_view kNextLog = "next-log";
  // What a compaction has no memory for. It loses this name as soon as it is open.
  static constexpr std::string_view kSpilledKeys = "spilled-keys";
  // A rewrite's files, until they are swapped in.
  static constexpr std::string_view kRewrittenLog = "rewritten-log";
  static constexpr std::string_view kRewrittenIndex = "rewritten-index";
  // Likewise those of a segment that is being mended from another replica.
  static constexpr std::string_view kMendedLog = "mended-log";
  static constexpr std::string_view kMendedIndex = "mended-index";
  // Version 1 rewrote a segment under its old name. This empty file says that it may have been cut
  // short before it deleted the others that the segment replaced.
  static constexpr std::string_view kMergeSuffix = ".merge";
  // The table of producers, where it is too large for each segment to start with.
  static constexpr std::string_view kProducers = "producers";
  // A segment with nothing readable in it, moved aside when another took its place.
  static constexpr std::string_view kUnreadableSuffix = ".unreadable";

  explicit Layout(std::string directory) : directory_(std::move(directory)) {}

  const std::string& directory() const { return directory_; }
  std::string file(std::string_view name) const { return directory_ + '/' + std::string(name); }

  std::string partition(std::uint32_t partition) const {
    return file(kPartitionPrefix) + std::to_string(partition);
  }
  std::string partition_file(std::uint32_t number, std::string_view name) const {
    return partition(number) + '/' + std::string(name);
  }
  std::string replica_file(std::uint32_t partition) const {
    return file(kReplica) + '/' + std::to_string(partition);
  }
  std::string segment(std::uint32_t partition, const SegmentName& name,
                      std::string_view suffix) const {
    return partition_file(partition, name.file_name(suffix));
  }

  // Whether a file in a partition's directory is one that a crash may leave, and nothing needs.
  static bool is_temporary(std::string_view name) {
    return name == kUnfinished || name == kNextLog || name == kSpilledKeys ||
           name == kRewrittenLog || name == kRewrittenIndex || name == kNextStub ||
           name == kMendedLog || name == kMendedIndex;
  }

  static bool is_partition(std::string_view name) {
    return name.starts_with(kPartitionPrefix) && number_in(name.substr(kPartitionPrefix.size()));
  }

 private:
  static std::optional<std::uint64_t> number_in(std::string_view digits) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
  }

  std::string directory_;
};

// With an absolute path, so that the host may change its working directory.
Result<Layout> layout_of(const std::filesystem::path& directory);

}  // namespace sluice::engine
