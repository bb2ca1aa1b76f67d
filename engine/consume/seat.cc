#include "engine/consume/seat.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/base/errors.h"
#include "io/checksum.h"
#include "io/support/bytes.h"
#include "sluice/consumer.h"
#include "sluice/limits.h"

namespace sluice::engine {
namespace {

// Byte N is the lease on partition N. Above those, each partition has a byte for each that
// attends it. Above those, each set of partitions has a range of tickets.
constexpr std::uint64_t kFirstAttendance = std::uint64_t{1} << 32;
constexpr std::uint64_t kTicketsPerSet = std::uint64_t{1} << 36;
constexpr std::uint64_t kTicketSets = std::uint64_t{1} << 26;
constexpr io::ByteRange kAllTickets{kTicketsPerSet, kTicketSets* kTicketsPerSet};
constexpr io::ByteRange kLeasesAndTickets{0, kAllTickets.position + kAllTickets.size_bytes};

io::ByteRange attendances_of(std::uint32_t partition) {
  constexpr std::uint64_t kEach = limits::kMaxConsumerMembers;
  static_assert(kFirstAttendance + kEach * limits::kMaxPartitions <= kAllTickets.position);
  return {kFirstAttendance + kEach * partition, kEach};
}

// Those of other members, in no order. The kernel tells of one lock at a time.
Result<std::vector<std::uint64_t>> find_tickets(io::File& file, io::ByteRange range) {
  std::vector<std::uint64_t> tickets;
  for (std::vector unsearched{range}; !unsearched.empty();) {
    const io::ByteRange part = unsearched.back();
    unsearched.pop_back();
    if (part.size_bytes == 0) continue;
    const auto found = SLUICE_TRY(file.find_lock(part));
    if (!found) continue;
    if (found->size_bytes != 1) {
      return fail(ErrorCode::kInUse, file.path() + " is locked by another program; stop it");
    }
    const std::uint64_t ticket = found->position;
    tickets.push_back(ticket);
    unsearched.push_back({part.position, ticket - part.position});
    unsearched.push_back({ticket + 1, part.position + part.size_bytes - ticket - 1});
  }
  return tickets;
}

}  // namespace

Result<Seat> Seat::take(const PositionFile::Guard& /*guard*/, PositionFile file,
                        std::span<const std::uint32_t> partitions) {
  const std::uint64_t set = io::checksum(io::bytes_of(partitions), 0) % kTicketSets;
  Seat seat(std::move(file), partitions.size(),
            {kAllTickets.position + set * kTicketsPerSet, kTicketsPerSet});
  io::File& locks = seat.positions_.file();
  const std::vector<std::uint64_t> others = SLUICE_TRY(find_tickets(locks, seat.tickets_));
  if (others.size() >= limits::kMaxConsumerMembers) {
    return over_limit("a consumer's member count", others.size() + 1, limits::kMaxConsumerMembers);
  }
  const std::uint64_t ticket =
      others.empty() ? seat.tickets_.position : std::ranges::max(others) + 1;
  if (!SLUICE_TRY(locks.try_lock({ticket, 1}))) {
    return fail(ErrorCode::kInUse, locks.path() + " is locked by another program; stop it");
  }
  seat.ticket_ = ticket;
  return seat;
}

Seat Seat::uncounted(const PositionFile::Guard& /*guard*/, PositionFile file) {
  return {std::move(file), 0, {}};
}

Seat::Seat(PositionFile positions, std::size_t partition_count, io::ByteRange tickets)
    : positions_(std::move(positions)), partition_count_(partition_count), tickets_(tickets) {}

Seat::Seat(Seat&& other) noexcept
    : positions_(std::move(other.positions_)),
      partition_count_(other.partition_count_),
      tickets_(other.tickets_),
      ticket_(other.ticket_),
      moved_from_(std::exchange(other.moved_from_, true)) {}

Seat::~Seat() {
  // Closing alone would leave the locks with any child that was forked meanwhile.
  if (!moved_from_) std::ignore = positions_.file().unlock(kLeasesAndTickets);
}

Result<std::size_t> Seat::share() const {
  const std::vector<std::uint64_t> others = SLUICE_TRY(find_tickets(positions_.file(), tickets_));
  const std::size_t members = others.size() + 1;
  const auto elders = static_cast<std::size_t>(
      std::ranges::count_if(others, [&](std::uint64_t other) { return other < ticket_; }));
  return partition_count_ / members + (elders < partition_count_ % members ? 1 : 0);
}

Result<bool> Seat::try_lease(std::uint32_t partition) const {
  return SLUICE_TRY(positions_.file().try_lock({partition, 1}));
}

Result<> Seat::release(std::uint32_t partition) const {
  SLUICE_TRY(positions_.file().unlock({partition, 1}));
  return {};
}

Result<> Seat::attend(std::uint32_t partition) const {
  const io::ByteRange range = attendances_of(partition);
  for (std::uint64_t byte = 0; byte < range.size_bytes; ++byte) {
    if (SLUICE_TRY(positions_.file().try_lock({range.position + byte, 1}))) return {};
  }
  return over_limit("a consumer's count of holds", range.size_bytes + 1, range.size_bytes);
}

Result<bool> Seat::is_active(io::File& file, std::uint32_t partition) {
  if (SLUICE_TRY(file.find_lock({partition, 1}))) return true;
  return SLUICE_TRY(file.find_lock(attendances_of(partition))).has_value();
}

Result<bool> Seat::any_taken(io::File& file) {
  return SLUICE_TRY(file.find_lock(kAllTickets)).has_value();
}

Result<bool> Seat::any_locked(io::File& file) {
  return SLUICE_TRY(file.find_lock(kLeasesAndTickets)).has_value();
}

}  // namespace sluice::engine
