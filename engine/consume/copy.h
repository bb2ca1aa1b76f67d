#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/consume/drafter.h"
#include "engine/consume/feed.h"
#include "engine/consume/seat.h"
#include "sluice/copier.h"

namespace sluice::engine {

// The workings of a Copier.
//
// Each source partition is a named producer of the destination, with its offsets as publishing ids:
// that alone makes the copy exact. The producers' marks cannot say where to resume, since after a
// crash they differ between the destination's partitions, and one that gets no record has none. So
// a checkpoint notes how far all is flushed, and whatever follows it is simply sent again.
class Copy {
 public:
  Copy(Stream source, Stream destination, CopyOptions options);
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;
  ~Copy();

  const Stream& destination() const { return destination_; }

  // Once, before anything else.
  Result<> resume();
  Result<Slice> next(std::chrono::nanoseconds timeout);
  Result<> finish();
  CopyTotals totals() const { return {confirms_->stored, confirms_->duplicates}; }
  ReaderStats stats() const;
  Doubts doubts() const;
  const Reader& reader() const { return feed_.reader(); }

 private:
  // Changes whenever a partition loses records that could be deletions.
  using Removals = std::array<std::uint64_t, 3>;

  // One source partition's way to the destination.
  struct Lane {
    Position sent;
    Position saved;
    std::uint32_t from_hash = 0;           // Of the first run's start. 0 if it is not known.
    std::optional<std::uint64_t> last_id;  // The highest that any run may have stored.
    // The last id that earlier runs stored, by the destination's partition.
    std::map<std::uint32_t, std::uint64_t> stored_ids;
    std::optional<std::uint32_t> counterpart;  // The destination's partition for keyless records.
    std::optional<Producer> producer;
    // As they were before the keys were last compared, unless it has sent records since.
    std::optional<Removals> settled;
    // News of missed deletions came before they were dropped, which ends with this epoch.
    std::optional<std::uint32_t> settle_again_in_epoch;
  };

  // Shared with the confirm callbacks, which outlive a Copy that is destroyed from a callback.
  struct Confirms {
    void take(Result<Receipt> receipt);
    Result<> outcome();

    std::atomic<std::uint64_t> stored = 0;
    std::atomic<std::uint64_t> duplicates = 0;
    std::mutex mutex;
    std::optional<Error> error;
  };

  // Positions that may be saved once the destination's partitions are flushed up to `ends`.
  struct Checkpoint {
    std::vector<Position> positions;
    std::vector<std::uint64_t> ends;
  };

  std::string producer_name(std::uint32_t partition) const;
  Result<> check_streams() const;
  Result<> take_seat(const PositionFile::Identity& identity,
                     std::span<const std::uint32_t> partitions);
  // Those of this copy's producers, by name.
  Result<std::map<std::string, std::vector<ProducerMark>>> read_marks() const;
  Result<> check_no_rival(std::span<const std::uint32_t> partitions) const;
  Result<> check_source_holds(std::uint32_t partition, const ProducerMark& mark) const;
  Result<Bookmark> find_start(std::uint32_t partition, bool has_copied) const;
  Result<Position> back_to_what_was_cut(const Bookmark& start, const Lane& lane) const;
  Result<> accept_lost_checkpoint(const std::string& path) const;
  std::unexpected<Error> diverged(std::uint32_t partition, std::uint64_t offset) const;

  Result<Slice> read(std::chrono::nanoseconds timeout);
  Result<Slice> step(std::chrono::nanoseconds timeout);
  Result<Removals> removals_of(std::uint32_t partition) const;
  Result<bool> must_compare_keys(Lane& lane, const Slice& slice) const;
  Result<> settle_missed_deletions();
  Result<> send(Lane& lane, const Slice& slice);
  // False if nothing was added to the batch.
  Result<bool> add_to_batch(const Lane& lane, const RecordView& record);
  Result<> submit(Lane& lane);

  Result<> wait_for_confirms();
  Result<> begin_checkpoint();
  // False if it has to wait for a flush.
  Result<bool> save_checkpoint();

  const Stream source_;
  const Stream destination_;
  const CopyOptions options_;
  const FilterDigest filter_;
  const std::size_t batch_target_bytes_;
  const bool may_scatter_;  // The destination would spread the records that name no partition.

  const std::shared_ptr<Confirms> confirms_ = std::make_shared<Confirms>();

  std::optional<Seat> seat_;
  std::map<std::uint32_t, Lane> lanes_;
  std::set<std::uint32_t> moved_;  // The lanes that may have sent what no checkpoint covers.
  Feed feed_;
  Drafter drafter_;
  Batch batch_;
  std::uint64_t batch_first_offset_ = 0;  // In the source.
  std::uint64_t batch_last_offset_ = 0;
  std::optional<Error> error_;

  std::optional<Checkpoint> checkpoint_;
  io::Deadline next_checkpoint_;
};

}  // namespace sluice::engine
