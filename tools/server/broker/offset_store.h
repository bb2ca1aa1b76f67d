#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "common/outcome.h"
#include "server/broker/replicated_offsets.h"
#include "server/broker/served_stream.h"
#include "server/net/event_loop.h"
#include "server/net/log.h"

namespace sluice::server {

// Clients' stored offsets, as the positions of named consumers. A client's offset is the last that
// it has passed, and a position is the next to read.
class OffsetStore {
 public:
  using Queried = Result<std::optional<std::uint64_t>>;

  OffsetStore(EventLoop& loop, Log& log, const Peers& peers)
      : loop_(loop), log_(log), replicated_(loop, log, peers) {}

  ReplicatedOffsets& replicated() { return replicated_; }
  const ReplicatedOffsets& replicated() const { return replicated_; }

  // Written soon, unless a later one replaces it first. False if many are waiting: then the caller
  // should make no more until when_written.
  [[nodiscard]] bool store(const ServedPartition& partition, const std::string& name,
                           std::uint64_t offset);
  // Each of these comes after the stores so far. It may be within the call.
  void when_written(const ServedPartition& partition, Task then);
  // Of a plain stream, fails while the latest store could not be written.
  void query(const ServedPartition& partition, const std::string& name,
             std::move_only_function<void(Queried)> then);
  // Protocols have no reply to a store, so this tries a plain stream's failed ones again.
  void retry_failed();
  // After the loop has ended: a last try, which fails if any is left.
  [[nodiscard]] cli::Outcome<> finish();

 private:
  struct Unwritten {
    Stream stream;
    std::uint64_t offset = 0;
  };
  // A stream's path and id, a partition and a name.
  using Owner = std::tuple<std::string, std::uint64_t, std::uint32_t, std::string>;
  using Offsets = std::map<Owner, Unwritten>;

  static Owner owner_of(const ServedPartition& partition, const std::string& name);
  // These are for the lane. The last two return a failure, if there was any.
  Result<> write(const Owner& owner, const Unwritten& unwritten);
  Result<> write_new();
  Result<> write_failed();

  EventLoop& loop_;
  Log& log_;
  ReplicatedOffsets replicated_;
  bool has_failed_ = false;  // Whether a retry is due.
  std::mutex mutex_;
  Offsets unwritten_;
  Offsets failed_;  // Only the lane uses it.
};

}  // namespace sluice::server
