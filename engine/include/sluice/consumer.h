// Named consumers: readers whose positions the stream keeps.
#pragma once

#include <chrono>
#include <cstdint>
#include <expected>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/engine.h"
#include "sluice/error.h"
#include "sluice/limits.h"
#include "sluice/reader.h"
#include "sluice/stream.h"

namespace sluice {

// Positions are stored when either is reached. A slice counts as processed once the next one is
// asked for, and slices are cut so that a crash repeats at most `every_records` records.
struct AutoStore {
  std::uint64_t every_records = 10'000;
  std::chrono::milliseconds interval{1000};  // Up to 24 hours.
};

// Where Consumer::process puts the records that keep failing.
struct Quarantine {
  Engine engine;
  // A Durability::kSync stream, made if it is missing. It is opened for writing only while a record
  // is put there, so that processes can share it: a host opens it read-only.
  std::filesystem::path directory;
  std::uint32_t max_tries = 3;
  std::chrono::milliseconds retry_delay{100};  // Up to 24 hours.
};

// Under a filter label, Filter::until may stand for something like "15 minutes ago". A record that
// is too new for it then holds up its partition until it is old enough, and is never passed over.
enum class UntilMoves {
  kBetweenRuns = 0,   // It may be later the next time.
  kWithTheClock = 1,  // It also advances during this run, as time passes.
  kNever = 2,         // It is a fixed time, so later records are passed over like any others.
};

struct ConsumerOptions {
  std::string name;  // Any 1 to limits::kMaxNameBytes bytes.
  // `from` holds in the partitions that have no stored position, and `resume` must be empty.
  // Without `follow`, kCaughtUp means that each partition is read or is another member's.
  ReaderOptions reading;
  // A position means nothing under another filter, so the filter is remembered and compared. If
  // this is given, it is compared in the filter's place: for one like "the last 15 minutes".
  std::optional<std::string> filter_label;
  // Without it, only store() and process() store positions.
  std::optional<AutoStore> auto_store = AutoStore{};
  std::optional<Quarantine> quarantine;
  UntilMoves until_moves = UntilMoves::kBetweenRuns;  // Only with `filter_label`.
};

// One member of the group that has its name, in any threads and processes of this machine. Each
// partition has one active member, which resumes from the stored position. So a record is delivered
// at least once, and again if its member ends before storing a later position.
//
// Partitions change hands only inside next() and try_next(): keep calling them, and finish with a
// slice before the next call. It needs write permission in the stream's directory, but the Stream,
// which it keeps open, may be read-only.
// Threads: one caller at a time.
class Consumer {
 public:
  // Returns why it could not deal with the record. An exception counts as such a failure.
  using Handler = std::function<std::expected<void, std::string>(const RecordView&)>;

  // Fails with kInvalidArgument if the name was used with another filter, and with kDamaged if a
  // stored position cannot be read: reset_consumer mends both.
  [[nodiscard]] static Result<Consumer> join(const Stream& stream, const ConsumerOptions& options);

  Consumer(Consumer&& other) noexcept;
  Consumer& operator=(Consumer&& other) noexcept;
  ~Consumer();  // As leave().

  // As Reader's, over the partitions that this member has. kExpired, kRewound and
  // kDeletionsMissed also tell what happened to a stored position while nobody was reading.
  [[nodiscard]] Result<Slice> next(std::chrono::nanoseconds timeout = {});
  [[nodiscard]] Result<Slice> try_next();
  [[nodiscard]] Result<int> descriptor();

  // Stores a position from a slice. It survives a crash of the process at once; a power cut before
  // leave() may bring back an earlier one. Fails with kInUse if the partition has gone to another
  // member, and with kInvalidArgument for a position past what was delivered.
  [[nodiscard]] Result<> store(const Position& position);

  // Calls `handler` for each record of the latest slice, storing the position and the count of
  // tries before each call, so that a try that kills the process counts. After a failure it
  // returns, and the partition is delivered again from that record after the retry delay; other
  // partitions go on. After the last try the record is confirmed in the quarantine, then passed;
  // a crash between the two does not put it there twice.
  // Needs ConsumerOptions::quarantine. After an error the record is still to come.
  [[nodiscard]] Result<> process(const Slice& slice, const Handler& handler);

  // Stores what AutoStore has counted as processed, flushes, and gives up the partitions. Later
  // calls fail with kClosed.
  [[nodiscard]] Result<> leave();

  // Those that this member is active on, in order.
  std::vector<std::uint32_t> partitions() const;
  // As Reader's, since join().
  ReaderStats stats() const noexcept;
  std::vector<std::string> unmatched_names() const;
  std::vector<std::string> type_hints() const;

 private:
  friend struct detail::Access;
  struct State;
  explicit Consumer(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace sluice
