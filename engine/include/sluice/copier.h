// Exactly-once read-transform-append.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/batch.h"
#include "sluice/consumer.h"
#include "sluice/error.h"
#include "sluice/limits.h"
#include "sluice/reader.h"
#include "sluice/stream.h"

namespace sluice {

// A record on its way to the destination. What it points to must last until the next Transform
// call. The Copier sets the record's publishing id and token.
struct Draft {
  Record record;
  std::vector<std::string_view> tags;
  std::vector<Header> headers;
};

// Edits `draft`, which starts as a copy of `source`, and returns whether to append it. It may see a
// record again after a crash, and must then give the same answer and the same key and partition.
using Transform = std::function<Result<bool>(const RecordView& source, Draft& draft)>;

struct CopyOptions {
  // Tells apart the copies from one source to one destination: each stores every record once.
  std::string name = "copy";
  // `from` holds only on the first run, and `resume` must be empty.
  ReaderOptions reading;
  // As ConsumerOptions::filter_label. Let it also name what the transform does to keys.
  std::optional<std::string> filter_label;
  Transform transform;  // Without one, records are copied as they are.
  UntilMoves until_moves = UntilMoves::kBetweenRuns;  // Only with `filter_label`.
  // Refuse a `reading.from` other than the first run's, once a record has been copied.
  bool require_same_from = false;
  // Let keyless records that have no partition of their own be spread, which loses their order.
  bool spread_keyless = false;
  // Copy a compacted source into a destination that is not compacted, as a plain log of changes.
  bool as_history = false;
  // Between compacted streams, delete the destination's keys that the source lacks, whoever wrote
  // them: at the start, and whenever deletions may have been missed.
  bool prune = false;
};

struct CopyTotals {
  std::uint64_t stored = 0;      // Tombstones included.
  std::uint64_t duplicates = 0;  // Read again after a crash, and not stored again.
};

// Appends a source's records to a destination, routed anew by key and in each source partition's
// order, exactly once however often it is killed and started. All that it needs to resume is in the
// destination: the source is only read. It keeps both streams open. A keyless record goes to the
// partition with its own's binding key, or its number if there are as many. Where several
// partitions are left to choose from, it stops the copy, unless `spread_keyless` is set.
//
// A compacted copy of a compacted source comes to hold the source's live keys that pass the filter
// and the transform: a key whose newest record does not is deleted. So the transform cannot change
// keys or partitions. With a filter or a transform, such a copy reads every record, and keeps the
// destination's keys in memory. No filter holds back a tombstone from a compacted destination.
// Threads: one caller at a time.
class Copier {
 public:
  // Fails with kInvalidArgument if records were copied under this name with another filter, or
  // if only the source is compacted (see `as_history`), with kDamaged if the source no longer holds
  // what was copied (a power cut took it back, or a backup was restored), and with kInUse if this
  // copy is running.
  [[nodiscard]] static Result<Copier> start(const Stream& source, const Stream& destination,
                                            const CopyOptions& options = {});

  Copier(Copier&& other) noexcept;
  Copier& operator=(Copier&& other) noexcept;
  ~Copier();  // As finish().

  // Takes a step as Reader::next does, sends its records on their way, and returns it for its news.
  // After an error every later call fails: start again to go on. Between compacted streams, it
  // fails with kInvalidArgument in place of kDeletionsMissed or kExpired if the destination has
  // keys that the source lacks (see `prune`).
  [[nodiscard]] Result<Slice> next(std::chrono::nanoseconds timeout = {});

  // Waits until all that was sent is confirmed, and notes where the next run starts.
  [[nodiscard]] Result<> finish();

  // Of what is confirmed so far.
  CopyTotals totals() const noexcept;
  // As Reader's, since start().
  ReaderStats stats() const noexcept;
  std::vector<std::string> unmatched_names() const;
  std::vector<std::string> type_hints() const;
  // The reader that is in use now. The Copier may apply the filter itself: prefer stats().
  const Reader& reader() const noexcept;

 private:
  friend struct detail::Access;
  struct State;
  explicit Copier(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace sluice
