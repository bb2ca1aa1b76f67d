#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "engine/format/parcel_format.h"
#include "engine/stream/open_stream.h"
#include "sluice/replica.h"

namespace sluice::engine {

// As Replica. Each change halts the writer, then changes the log, and then the ReplicaFile, so that
// whatever a crash leaves is the start of some leader's log.
class LocalReplica {
 public:
  LocalReplica(std::shared_ptr<OpenStream> stream, std::uint32_t partition)
      : stream_(std::move(stream)), partition_(partition) {}

  const std::shared_ptr<OpenStream>& stream() const { return stream_; }
  const std::shared_ptr<PartitionLog>& log() const {
    return stream_->log->partitions()[partition_];
  }
  PartitionWriter& writer() const { return stream_->writer->partition(partition_); }

  Result<ReplicaState> stop() { return halt({.fails_producers = false}); }
  Result<ReplicaState> promise(std::uint32_t epoch);
  Result<ReplicaState> lead(std::uint32_t epoch);
  Result<ReplicaState> follow(std::span<const LogPoint> leaders_markers);
  Result<ReplicaState> install(const Parcel& parcel);
  Result<ReplicaState> enroll(std::uint64_t owner, std::uint32_t epoch, bool is_whole);
  Result<> mark_whole();
  Result<ReplicaState> clear();

 private:
  ReplicaFile& file() const { return log()->replica_file(); }
  Result<ReplicaState> halt(Halt how);
  Result<ReplicaState> state_at(ReplicaOffsets offsets) const;
  Result<> check_not_promised_beyond(std::uint32_t epoch) const;
  Result<ReplicaState> take_role(ReplicaRole::Kind kind, const ReplicaState& halted);
  // Replaces all from `offset` on by an empty segment with these marks. The writer is paused.
  Result<> begin_segment_at(std::uint64_t offset, ProducerTable producers) const;
  Result<> take_in_base(const ParcelBase& base) const;

  const std::shared_ptr<OpenStream> stream_;
  const std::uint32_t partition_;
  // ReplicaFile::losses when it took its role. Empty while it has none.
  std::optional<std::uint64_t> losses_at_start_;
};

}  // namespace sluice::engine
