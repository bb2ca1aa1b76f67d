#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/sluice.h"
#include "tests/support/dice.h"
#include "tests/support/records.h"

namespace sluice::test {

// What a stream was given and what it promised, to hold against what it has.
class Ledger {
 public:
  enum class Fate {
    kUnknown,   // Sent, and perhaps stored.
    kWritten,   // Confirmed, and safe unless there has been a power cut or a failed flush since.
    kPromised,  // Must be there for good.
    kAbsent,    // Never sent, or seen not to be there: must not appear.
  };

  // One partition's share of a batch.
  struct Share {
    std::uint32_t partition = 0;
    std::size_t batch = 0;
    std::vector<std::size_t> records;
    Fate fate = Fate::kAbsent;
    std::uint64_t losses_when_sent = 0;
    std::optional<std::uint64_t> first_offset;
  };

  struct SentBatch {
    std::size_t producer = 0;
    bool named = false;
    std::vector<std::size_t> records;
    std::vector<std::size_t> shares;  // In partition order.
  };

  // A record with an id that is below one which its partition has promised its producer.
  struct Probe {
    enum class Kind { kSame, kOtherContent, kNeverSent };
    std::size_t id = 0;
    std::uint32_t partition = 0;
    Kind kind = Kind::kSame;
  };

  // As a maximum age: no record may expire, whatever the wall clock says.
  static constexpr std::chrono::hours kLongerThanAnySchedule{1};

  explicit Ledger(StreamConfig config);

  // Makes up a batch, and returns its number.
  std::size_t invent_batch(Dice& dice, std::size_t producer, bool named);
  Batch build(std::size_t batch) const;
  // Whether the batch would have to be sent again to be sure of it.
  bool in_doubt(std::size_t batch, std::uint64_t losses) const;

  std::vector<Probe> invent_probes(Dice& dice, std::size_t producer) const;
  Batch build(const std::vector<Probe>& probes) const;
  // Returns how many were refused.
  std::size_t check_probes(const std::vector<Probe>& probes, const Receipt& receipt,
                           bool compares) const;

  // Append times may go back from now on, once the clock is put right.
  void note_clock_set_ahead() { clock_was_ahead_ = true; }

  void note_sent(std::size_t batch, std::uint64_t losses);
  void note_receipt(std::size_t batch, const Receipt& receipt);
  // Everything that was confirmed has been flushed.
  void note_flushed(std::uint64_t losses);

  // A trim may take effect once it is asked for, and must once it has succeeded.
  void note_trim(std::uint32_t partition, std::uint64_t before_offset, bool succeeded);
  // The records that a compaction which begins now must drop, if it succeeds.
  std::vector<std::size_t> superseded(std::uint64_t losses) const;
  void note_dropped(const std::vector<std::size_t>& records);

  // `records` are all that the stream has. If `settled`, it has recovered and nothing is in flight,
  // so what is there stays and what is not stays away.
  void check(const std::vector<OwnedRecord>& records, const StreamInfo& info, std::uint64_t losses,
             bool settled);

 private:
  struct Entry {
    OwnedRecord record;  // Without offset and append time.
    std::size_t share = 0;
    std::size_t place_in_share = 0;
    std::optional<Time> append_time;  // Once it is settled.
    bool dropped = false;
  };

  struct Trims {
    std::uint64_t asked = 0;
    std::uint64_t done = 0;
  };

  // The offsets that each key of each partition has in the stream.
  using KeyOffsets = std::map<std::pair<std::uint32_t, std::string>, std::vector<std::uint64_t>>;

  static bool is_owed(const Share& share, std::uint64_t losses);
  bool may_expire() const;
  bool may_be_missing(std::size_t number, std::optional<std::uint64_t> share_offset,
                      const KeyOffsets& keys, const StreamInfo& info) const;
  std::size_t identify(const OwnedRecord& record) const;
  void check_order(const std::vector<OwnedRecord>& records, const StreamInfo& info) const;

  const StreamConfig config_;
  std::deque<Entry> entries_;  // A record's number is its publishing id, and starts its body.
  std::vector<Share> shares_;
  std::vector<SentBatch> batches_;
  std::vector<Trims> trims_;
  bool clock_was_ahead_ = false;
};

}  // namespace sluice::test
