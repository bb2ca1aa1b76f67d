// What a stream should hold, in plain memory, and what a linear scan of it returns.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sluice/sluice.h"

namespace sluice::test {

struct ModelHeader {
  struct Bytes {
    std::string bytes;
  };
  std::string name;
  std::variant<bool, std::int64_t, double, std::string, Bytes, Unsigned, std::monostate> value;

  Header view() const;
};

struct ModelRecord {
  std::string body;
  std::optional<std::string> key;
  std::vector<std::string> tags;
  std::vector<ModelHeader> headers;
  std::optional<Time> given_time;
  Encoding encoding = Encoding::kRaw;
  bool tombstone = false;

  std::uint64_t offset = 0;
  std::optional<Time> append_time;  // The engine's choice: see Model::learn_append_times.

  Time time() const { return given_time ? *given_time : append_time.value(); }
  bool passes(const Filter& filter) const;
  void add_to(Batch& batch, std::optional<std::uint32_t> partition) const;
  // The name of the first field in which `view` differs, or nothing.
  std::string_view difference(const RecordView& view) const;
};

// A From whose parts can be seen.
struct Start {
  enum class Kind { kFirst, kLast, kNext, kOffset, kTime, kAppendTime };
  Kind kind = Kind::kFirst;
  std::uint64_t offset = 0;
  Time time;

  From from() const;
};

struct ModelPartition {
  // In offset order. Offsets are stored, not implied, so records can be erased from anywhere.
  std::vector<ModelRecord> records;
  std::uint64_t first_offset = 0;
  std::uint64_t next_offset = 0;

  struct Removed {
    ModelRecord record;
    bool expired = false;   // Rather than superseded.
    std::size_t order = 0;  // How many were removed before it.
    bool outlived = false;  // A tombstone that was its key's last record.
  };
  std::map<std::uint64_t, Removed> removed;  // By offset.

  void append(ModelRecord record);
  void trim(std::uint64_t before_offset);
  // Keeps the newest record of each key, unless it is a tombstone from `tombstone_cutoff` or
  // before. Returns how many it dropped.
  std::uint64_t compact(Time tombstone_cutoff);
  // Where a reader that is made now starts. A seek by time has no answer until a record has it.
  std::optional<std::uint64_t> start_offset(const Start& start) const;
  // The first record from `offset` on that passes, or null.
  const ModelRecord* next_match(std::uint64_t offset, const Filter& filter) const;
};

struct Model {
  std::vector<ModelPartition> partitions;

  // Reads the append times that are not known yet. Throws if one goes back.
  void learn_append_times(const Stream& stream);
};

// Follows one reader, and throws at the first slice that a linear scan would not give. A record
// that was removed in the reader's lifetime may still come, since it may have been read ahead.
class Expectation {
 public:
  // Made at the same moment as the reader. `options.from` is `start.from()`.
  Expectation(const Model& model, const Start& start, ReaderOptions options);

  // For kCaughtUp, that nothing is left.
  void check(const Slice& slice);

  // Every kind of position that the slices so far have offered.
  const std::vector<Position>& positions() const { return positions_; }
  std::uint64_t records_seen() const { return records_seen_; }

 private:
  struct Place {
    bool chosen = false;
    std::optional<std::uint64_t> offset;
    std::uint64_t end_offset = 0;
    std::optional<std::uint64_t> last_position;
    std::optional<std::uint64_t> accounted_offset;  // All before it was delivered or passed.
    std::size_t removed_at_start = 0;
    std::optional<std::size_t> removed_at_first_record;
    std::uint64_t deletions_missed_before = 0;
  };

  const ModelRecord* next_match(std::uint32_t partition);
  void check_record(std::uint32_t partition, const RecordView& view);
  void check_expired(const Slice& slice);
  void check_deletions_missed(const Slice& slice);
  // Throws if that passes a matching record that expired, or a tombstone that was dropped, of which
  // the reader had to be told.
  void account_up_to(std::uint32_t partition, std::uint64_t offset);

  const Model& model_;
  Start start_;
  ReaderOptions options_;
  std::vector<Place> places_;
  std::vector<Position> positions_;
  std::uint64_t records_seen_ = 0;
};

}  // namespace sluice::test
