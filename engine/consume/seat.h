#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/consume/position_file.h"

namespace sluice::engine {

// One member's locks on a position file: a ticket to be counted by, and a lease for each partition
// that it is active on. The kernel drops them when the process dies, so none can be stale.
//
// A new ticket is above all others, and the oldest members get the partitions that do not divide
// evenly. So a join never raises a share and a leave never lowers one: no partition moves for
// nothing. Members count only those that want the same partitions.
class Seat {
 public:
  static Result<Seat> take(const PositionFile::Guard& guard, PositionFile file,
                           std::span<const std::uint32_t> partitions);
  // One that has no ticket and so no share, for attend().
  static Seat uncounted(const PositionFile::Guard& guard, PositionFile file);
  Seat(Seat&& other) noexcept;
  Seat& operator=(Seat&&) = delete;
  ~Seat();  // Gives up the leases too.

  const PositionFile& positions() const { return positions_; }

  // How many partitions this member should have.
  Result<std::size_t> share() const;
  // False if another member has it.
  Result<bool> try_lease(std::uint32_t partition) const;
  Result<> release(std::uint32_t partition) const;

  // Shows that somebody outside the group reads the partition under this name. It keeps no member
  // from its lease.
  Result<> attend(std::uint32_t partition) const;

  // Whether it is leased or attended.
  static Result<bool> is_active(io::File& file, std::uint32_t partition);
  // Whether any member has a ticket.
  static Result<bool> any_taken(io::File& file);
  // Whether anybody has a ticket or a lease, or attends.
  static Result<bool> any_locked(io::File& file);

 private:
  Seat(PositionFile positions, std::size_t partition_count, io::ByteRange tickets);

  PositionFile positions_;
  std::size_t partition_count_;
  io::ByteRange tickets_;
  std::uint64_t ticket_ = 0;  // None.
  bool moved_from_ = false;
};

}  // namespace sluice::engine
