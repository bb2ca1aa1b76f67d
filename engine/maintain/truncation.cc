#include "engine/maintain/truncation.h"

#include <algorithm>
#include <mutex>
#include <string>

#include "engine/maintain/segment_copy.h"
#include "engine/maintain/sweep.h"
#include "engine/partition/mark_rollback.h"
#include "engine/read/replay.h"

namespace sluice::engine {
namespace {

std::string name_of(const PartitionLog& log) {
  return "partition " + std::to_string(log.partition()) + " of " + log.stream()->layout.directory();
}

std::uint64_t lowest_cut(const PartitionLog& log, const PartitionState& state) {
  if (!log.stream()->is_compacted) return state.first_offset;
  return std::max({state.first_offset, state.compacted_offset, state.rewritten_offset});
}

Result<> check_cut(const PartitionLog& log, const PartitionState& state, std::uint64_t offset) {
  const auto refuse = [&](const std::string& why) {
    return fail(ErrorCode::kInvalidArgument, "cannot truncate " + name_of(log) + " from offset " +
                                                 std::to_string(offset) + ": " + why);
  };
  if (offset > state.confirmed_offset) {
    return refuse("it ends at " + std::to_string(state.confirmed_offset));
  }
  if (offset < state.first_offset) {
    return refuse("it begins at " + std::to_string(state.first_offset));
  }
  if (const std::uint64_t compacted = lowest_cut(log, state); offset < compacted) {
    return refuse("it is compacted up to " + std::to_string(compacted) +
                  ", so what those records replaced is gone");
  }
  if (offset < state.listed_ids_offset) {
    return refuse("before " + std::to_string(state.listed_ids_offset) +
                  ", it may have records of named producers that release 0.1 stored, whose ids "
                  "cannot be taken back; copy what you keep to a new stream");
  }
  return {};
}

}  // namespace

Result<> truncate_partition(const std::shared_ptr<StreamLog>& stream, ReadPool& pool,
                            std::uint32_t partition, std::uint64_t from_offset, Codec codec) {
  PartitionLog& log = *stream->partitions()[partition];
  const Snapshot snapshot = SLUICE_TRY(log.snapshot());
  if (from_offset == snapshot.state.confirmed_offset) {
    // An earlier call may have failed before its cut was durable.
    const std::scoped_lock lock(log.structure_mutex());
    return sweep(log);
  }
  SLUICE_TRY(check_cut(log, snapshot.state, from_offset));
  ProducerTable producers = SLUICE_TRY(log.producers());
  producers = SLUICE_TRY(roll_back_marks(snapshot, std::move(producers), from_offset));
  const std::shared_ptr<Segment> segment = snapshot.stretch_at(from_offset).segment;
  const std::uint64_t base_offset = segment ? segment->base_offset() : from_offset;
  const auto builder =
      SLUICE_TRY(SegmentBuilder::start(log, base_offset, codec, std::move(producers)));
  if (base_offset < from_offset) {
    SegmentCopy copy = SLUICE_TRY(
        SegmentCopy::start(*segment, from_offset, lowest_cut(log, snapshot.state), *builder));
    const auto replay = SLUICE_TRY(Replay::start_own(
        stream, pool,
        {.from = From::offset(base_offset), .partitions = {partition}, .to = from_offset}));
    for (Slice slice; !(slice = SLUICE_TRY(replay->next())).caught_up();) {
      for (const RecordView& record : slice) SLUICE_TRY(copy.add(record));
    }
    SLUICE_TRY(copy.finish());
  }
  return builder->cut_in(from_offset);
}

Result<> start_partition_at(PartitionLog& log, std::uint64_t offset) {
  const std::scoped_lock lock(log.structure_mutex());
  const PartitionState state = SLUICE_TRY(log.state());
  const auto refuse = [&](const std::string& why) {
    return fail(ErrorCode::kInvalidArgument, "cannot start " + name_of(log) + " at offset " +
                                                 std::to_string(offset) + ": " + why);
  };
  if (offset > limits::kMaxFirstOffset) {
    return over_limit("the first offset", offset, limits::kMaxFirstOffset);
  }
  const std::string next = std::to_string(state.confirmed_offset);
  if (offset < state.confirmed_offset) return refuse("it has come to " + next + " already");
  if (!state.is_empty()) return refuse("it is not empty; first trim it before " + next);
  log.skip_to(offset);
  SLUICE_TRY(log.publish());
  return log.stream()->state.sync();
}

}  // namespace sluice::engine
