#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sluice/error.h"
#include "sluice/expression.h"
#include "sluice/record.h"

namespace sluice {

// Where a reader starts, in each of its partitions.
class From {
 public:
  static From first() noexcept { return {Kind::kFirst, 0}; }
  // The last record that is there now.
  static From last() noexcept { return {Kind::kLast, 0}; }
  // Only what is appended from now on.
  static From next() noexcept { return {Kind::kNext, 0}; }
  // An offset past the end is waited for.
  static From offset(std::uint64_t offset) noexcept { return {Kind::kOffset, offset}; }
  // The first record, in offset order, whose time is at or after `time`, and all that follow it
  // whatever their times. To read a range of times, use Filter::since.
  static From time(Time time) noexcept { return {Kind::kTime, bits(time)}; }
  // Likewise by append time.
  static From append_time(Time time) noexcept { return {Kind::kAppendTime, bits(time)}; }

 private:
  friend struct detail::Access;
  enum class Kind { kFirst, kLast, kNext, kOffset, kTime, kAppendTime };
  From(Kind kind, std::uint64_t value) noexcept : kind_(kind), value_(value) {}
  static std::uint64_t bits(Time time) noexcept {
    return static_cast<std::uint64_t>(time.time_since_epoch().count());
  }
  Kind kind_;
  std::uint64_t value_;
};

// Which records a reader returns. Exact: nothing needs filtering again. The default passes all.
struct Filter {
  // A record passes with at least one of `any_tag` (if that has any) and all of `all_tags`.
  std::vector<std::string> any_tag;
  std::vector<std::string> all_tags;
  // Records with no tag pass too; on its own, only they pass.
  bool untagged = false;
  // In every case, since <= the record's time < until.
  std::optional<Time> since;
  std::optional<Time> until;
  // And this is true of it. Stream::explain says which of its parts save reading.
  std::optional<Expression> where;
  // And its key is one of these, if there are any.
  std::vector<std::string> keys;
};

// A place between two records of a partition. Store it whole: the epoch is how Sluice notices that
// records which were read have been taken back, by Stream::truncate, by a restore, or with
// Durability::kWritten by a power cut.
struct Position {
  std::uint64_t stream_id = 0;
  std::uint32_t partition = 0;
  std::uint32_t epoch = 0;
  std::uint64_t offset = 0;  // Of the next record to read.
  friend bool operator==(const Position&, const Position&) = default;
};

// So many records, somewhere from `first_offset` up to but not including `end_offset`. Other
// records in that range may be intact. Where compaction has left gaps, `records` is an upper bound.
struct Loss {
  std::uint32_t partition = 0;
  std::uint64_t first_offset = 0;
  std::uint64_t end_offset = 0;
  std::uint64_t records = 0;
  friend bool operator==(const Loss&, const Loss&) = default;
};

// How a reader of several partitions takes them. Each keeps its own order.
enum class Order {
  kInTurn = 0,  // A slice from each, which is the fastest.
  // Always the one whose next record has the earliest time, and of two the lower. So if times rise
  // in each partition, they rise in the whole.
  kTime = 1,
};

struct ReaderOptions {
  From from = From::first();
  Filter filter;
  // Empty means all.
  std::vector<std::uint32_t> partitions;
  // Takes the place of `from` in the partitions that these name.
  std::vector<Position> resume;
  // If false, the reader ends where each partition ends when the reader is made.
  bool follow = true;
  // Report damage as a Slice and go on, instead of failing with kDamaged. A read-only Stream then
  // takes blocks that it cannot read while it opens a segment for damage, for all its readers.
  bool skip_damaged = false;
  // In each partition, it ends before this offset.
  std::optional<std::uint64_t> to;
  Order order = Order::kInTurn;
  // Gives the same records newest first, with the partitions merged by time, and never follows.
  // A position then lies before the records that were given, so `resume` takes the place of `to`.
  bool reverse = false;
  // Starts so that it gives only the newest N matching records that are there now, of all its
  // partitions together, merged by time. With `resume`, it needs `reverse`.
  std::optional<std::uint64_t> last;
};

struct ReaderStats {
  // That were passed, read or not, but for those of segments that are too early to be opened.
  std::uint64_t chunks = 0;
  std::uint64_t chunks_read = 0;
  // Chunks that were read for their tags, and held no record with them.
  std::uint64_t bloom_false_positives = 0;
  std::uint64_t bytes_read = 0;  // From files, index included. The cache counts for nothing.
  std::uint64_t records_matched = 0;
  // Bodies in which Filter::where looked for a field, and which are not a JSON object.
  std::uint64_t non_json_bodies = 0;
  // What was asked of the archive, index included, and without retries.
  std::uint64_t remote_requests = 0;
  std::uint64_t remote_bytes = 0;
};

// One step of a Reader: records of one partition in offset order (or its reverse), or news. It
// keeps the buffers behind its records alive, even after the Reader, Stream and Engine are gone.
// News has no records, so a loop that only visits records passes over a loss: look at kind().
// Threads: never changes, so it may be copied (cheaply) to and read by any thread.
class Slice {
 public:
  enum class Kind {
    kRecords = 0,   // At least one record.
    kProgress = 1,  // None matched, but position() moved on.
    kCaughtUp = 2,  // Every partition is read to its end, for now.
    kPending = 3,   // Only from try_next: the device is still reading.
    kExpired = 4,   // The records in loss() were removed before the reader came to them.
    kDamaged = 5,   // Only with skip_damaged: the records in loss() cannot be read.
    kRewound = 6,   // The offsets in loss() were taken back, and will hold other records.
    // Compaction has dropped tombstones within loss() that the reader had yet to come to, so a key
    // that it saw earlier may have been deleted. The position does not move, and `records` is 0.
    kDeletionsMissed = 7,
  };

  Kind kind() const noexcept { return kind_; }
  bool caught_up() const noexcept { return kind_ == Kind::kCaughtUp; }

  std::span<const RecordView> records() const noexcept { return records_; }
  auto begin() const noexcept { return records_.begin(); }
  auto end() const noexcept { return records_.end(); }
  std::size_t size() const noexcept { return records_.size(); }
  bool empty() const noexcept { return records_.empty(); }

  // These mean nothing for kCaughtUp and kPending.
  std::uint32_t partition() const noexcept { return position_.partition; }
  // Where to resume once the whole slice has been dealt with.
  Position position() const noexcept { return position_; }
  // Where to resume once the records up to and including `record` have been dealt with.
  Position position_after(const RecordView& record) const noexcept {
    Position after = position_;
    after.offset = record.offset() + (is_reversed_ ? 0 : 1);
    return after;
  }
  Loss loss() const noexcept { return loss_; }

 private:
  friend struct detail::Access;
  Kind kind_ = Kind::kCaughtUp;
  bool is_reversed_ = false;
  std::span<const RecordView> records_;
  Position position_;
  Loss loss_;
  std::shared_ptr<const void> storage_;
};

// Replays confirmed records, in offset order within each partition.
// It works on its caller's thread, and never waits for a writer.
//
// After an error the position stays put, so no record is skipped unnoticed: the records before
// the fault are delivered, and calling again tries again.
//
// Threads: one caller at a time. Any number of Readers may run beside each other and the writer.
class Reader {
 public:
  Reader(Reader&& other) noexcept;
  Reader& operator=(Reader&& other) noexcept;
  ~Reader();  // Waits for the reads that the device has already begun.

  // Waits for the device, but not for new records: at the end, the slice is kCaughtUp.
  [[nodiscard]] Result<Slice> next();

  // If the reader follows, also waits up to `timeout` for new records. This and try_next fail with
  // kClosed at the end of a stream that this process was writing and has closed.
  [[nodiscard]] Result<Slice> next(std::chrono::nanoseconds timeout);

  // For event loops: waits neither for new records nor for the device or the archive. After
  // kPending or kCaughtUp, call it again when descriptor() is readable; after any other slice,
  // call it again regardless. It does open files and read their indexes, and on the posix back end
  // it reads data itself.
  [[nodiscard]] Result<Slice> try_next();

  // For poll or epoll, level- or edge-triggered. The Reader owns it: do not read or close it.
  // A read that finishes can make the calling thread's epoll_wait return EINTR.
  [[nodiscard]] Result<int> descriptor();

  // Since the reader was made.
  ReaderStats stats() const noexcept;

  // The names in Filter::where that no record so far has had: likely slips, worth a hint.
  std::vector<std::string> unmatched_names() const;
  // A sentence for each name in Filter::where that has so far held only types that the expression
  // has no use for, such as strings where it needs a number.
  std::vector<std::string> type_hints() const;

 private:
  friend struct detail::Access;
  struct State;
  explicit Reader(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace sluice
