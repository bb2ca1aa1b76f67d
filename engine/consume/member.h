#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/consume/alarm.h"
#include "engine/consume/feed.h"
#include "engine/consume/seat.h"
#include "sluice/consumer.h"

namespace sluice::engine {

// The workings of a Consumer: its leases, and one Feed over them, which is opened anew whenever
// they change. Nothing else that it does visits every partition.
class Member {
 public:
  // Gives every wanted partition a position and this filter, then joins the group.
  static Result<Seat> enroll(const Stream& stream, const ConsumerOptions& options,
                             std::span<const std::uint32_t> partitions);

  Member(Stream stream, ConsumerOptions options, std::span<const std::uint32_t> partitions,
         Seat seat);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member();

  const Stream& stream() const { return stream_; }

  Result<Slice> next(io::Deadline deadline);
  Result<Slice> try_next();
  Result<int> descriptor();
  Result<> store(const Position& position);
  Result<> process(const Slice& slice, const Consumer::Handler& handler);
  Result<> leave();

  std::vector<std::uint32_t> partitions() const;
  const Feed& feed() const { return feed_; }

 private:
  struct Lease {
    Bookmark stored;
    Position processed;
    Position delivered;
    std::optional<std::string> last_failure;  // Of the record at `stored`, if this member saw it.
  };

  Result<> check_joined() const;

  // Without a deadline, does not wait for the device either.
  Result<Slice> step(std::optional<io::Deadline> deadline);
  Result<Slice> read(std::optional<io::Deadline> deadline);
  Slice deliver(Slice slice);
  // Without `follow`: whether there is nothing left for this member to do or wait for.
  Result<bool> finish_round();

  Result<> do_chores();
  io::Deadline next_chore() const;
  Result<> rebalance();
  Result<> claim_up_to(std::size_t share);
  Result<> claim(std::uint32_t partition);
  Result<> release(std::uint32_t partition);

  void note_processed(Lease& lease, const Position& position);
  Result<> write(Lease& lease, const Position& position, std::uint32_t tries);
  Result<> store_processed(Lease& lease);
  Result<std::uint32_t> tries_at(const Lease& lease, const Position& position) const;
  Result<> store_all_processed();

  // False if the record has to come again.
  Result<bool> try_record(Lease& lease, const Position& before, const RecordView& record,
                          const Consumer::Handler& handler);
  void close_feed();

  const Stream stream_;
  const ConsumerOptions options_;
  std::optional<Seat> seat_;  // Until it leaves.
  std::map<std::uint32_t, Lease> leases_;
  std::set<std::uint32_t> unleased_;  // The other partitions that it wants.
  std::set<std::uint32_t> busy_;  // Its leases, but for those that it has read without `follow`.
  std::set<std::uint32_t> unstored_;  // Its leases whose `processed` may have to be stored.

  io::Deadline next_rebalance_;
  io::Deadline next_store_;
  // Without `follow`, how long it waits to be given its first partition.
  io::Deadline patience_;
  std::uint64_t unstored_records_ = 0;

  Feed feed_;
  std::shared_ptr<const Slice> uncut_;  // Keeps the buffers of the parts that it is cut into.
  std::optional<Slice> rest_;           // The part of it that is still to be delivered.
  std::optional<Slice> latest_;         // Delivered, and not yet known to be processed.
  std::optional<Alarm> alarm_;
};

}  // namespace sluice::engine
