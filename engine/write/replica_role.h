#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "engine/format/parcel_format.h"
#include "io/insist.h"

namespace sluice::engine {

// A run that a follower has yet to write.
struct ShippedRun {
  std::shared_ptr<const std::string> storage;
  RunContent content;
  std::uint32_t flags = 0;  // Its ParcelHeader's.
};

// How far a replica has come.
struct ReplicaOffsets {
  std::uint64_t committed = 0;
  std::uint64_t flushed = 0;
};

// A request that a replica neither lead nor follow, and have nothing in flight.
struct Halt {
  bool fails_producers = true;              // Otherwise they wait on for the commit point.
  std::optional<std::uint64_t> cut_offset;  // Not below what is committed.
  io::SureFunction<void(Result<ReplicaOffsets>)> on_done;
};

// What the writer of a replicated partition has beyond another's.
struct ReplicaRole {
  enum class Kind { kIdle, kLeader, kFollower };

  Kind kind = Kind::kIdle;
  std::uint64_t marker_offset = 0;  // Of the present leader's epoch.
  ReplicaEvents events;
  std::uint64_t reported_offset = 0;  // To on_flushed.
  std::optional<Halt> halt;

  std::deque<ShippedRun> shipped;
  std::size_t shipped_bytes = 0;
  // It waits here while the housekeeper has the CommitQueue.
  std::uint64_t commit_offset = 0;
};

}  // namespace sluice::engine
