#include "engine/consume/source_stream.h"

#include <algorithm>
#include <string>

#include "engine/partition/record_count.h"
#include "engine/read/look_up.h"
#include "engine/read/replay.h"

namespace sluice::engine {

Result<PositionFile::Identity> identify(PositionFile::Kind kind, std::string_view name,
                                        const Stream& stream) {
  const bool is_copy = kind == PositionFile::Kind::kCopy;
  const std::string what = is_copy ? "a copy's name" : "a consumer's name";
  const std::size_t max_bytes = is_copy ? limits::kMaxCopyNameBytes : limits::kMaxNameBytes;
  if (name.empty()) return fail(ErrorCode::kInvalidArgument, what + " cannot be empty");
  if (name.size() > max_bytes) {
    return over_limit("the size in bytes of " + what, name.size(), max_bytes);
  }
  return PositionFile::Identity{
      kind, std::string(name), stream.id(),
      static_cast<std::uint32_t>(open_of(stream).log->partitions().size())};
}

Result<> check_partition(const Stream& stream, std::uint32_t partition) {
  const StreamLog& log = *open_of(stream).log;
  if (partition < log.partitions().size()) return {};
  return log.no_such_partition(partition);
}

Result<std::vector<std::uint32_t>> select_partitions(const Stream& stream,
                                                     std::span<const std::uint32_t> wanted) {
  return open_of(stream).log->select_partitions(wanted);
}

Result<> check_reading(const Stream& stream, const ReaderOptions& reading) {
  if (!reading.resume.empty()) {
    return fail(ErrorCode::kInvalidArgument,
                "reading.resume must be empty: the stored positions say where to resume");
  }
  if (reading.reverse || reading.last || reading.order != Order::kInTurn) {
    return fail(ErrorCode::kInvalidArgument,
                "a consumer or a copy reads each partition forward from its stored position; use a "
                "plain reader for reverse, last or an order by time");
  }
  const std::uint32_t any = reading.partitions.empty() ? 0 : reading.partitions.front();
  SLUICE_TRY(stream.reader(
      {.filter = reading.filter, .partitions = {any}, .skip_damaged = reading.skip_damaged}));
  return {};
}

Result<Position> locate(const Stream& stream, std::uint32_t partition, From from) {
  using Kind = detail::Access::FromKind;
  const PartitionState state =
      SLUICE_TRY(log_of(stream, partition).state(PartitionLog::Look::kNow));
  const auto at = [&](std::uint64_t offset) {
    return Position{stream.id(), partition, state.epoch, offset};
  };
  const auto [kind, value] = detail::Access::parts(from);
  if (kind == Kind::kFirst) return at(state.first_offset);
  if (kind == Kind::kNext) return at(state.confirmed_offset);
  if (kind == Kind::kOffset) return at(value);

  const OpenStream& open = open_of(stream);
  return at(SLUICE_TRY(find_start(open.log, open.core->read_pool(),
                                  {.from = from, .partitions = {partition}}))
                .value_or(state.confirmed_offset));
}

namespace {

// From the outlines that its stub has, so the archive is not asked. Empty unless it is there.
Result<std::optional<Lag>> estimate_archived_lag(const Snapshot& snapshot, const Position& position,
                                                 Time now) {
  const PartitionState& state = snapshot.state;
  std::uint64_t offset = position.offset;
  if (state.last_cut_epoch > position.epoch) offset = std::min(offset, state.last_cut_offset);
  Lag lag{.expired_records = state.first_offset - std::min(offset, state.first_offset)};
  offset += lag.expired_records;
  const std::shared_ptr<Segment> segment = snapshot.stretch_at(offset).segment;
  if (!segment || SLUICE_TRY(segment->is_local())) return std::nullopt;
  const auto open = SLUICE_TRY(segment->open());
  const index::Directory pages = open->index()->stored_pages_after(offset, 1);
  if (pages.empty()) return std::nullopt;
  const index::Summary& page = pages.front()->summary;
  lag.age = std::max(now - Time(std::chrono::nanoseconds(page.append_time_ns)), lag.age);
  lag.records = SLUICE_TRY(count_records(snapshot, page.end.offset)) +
                std::min(page.end.offset - offset, page.record_count);
  return lag;
}

}  // namespace

Result<Lag> measure_lag(const Stream& stream, const Position& position) {
  PartitionLog& log = log_of(stream, position.partition);
  const PartitionState state = SLUICE_TRY(log.state(PartitionLog::Look::kNow));
  Lag lag;
  if (position.epoch == state.epoch && position.offset >= state.confirmed_offset) return lag;

  const OpenStream& open = open_of(stream);
  const auto estimate = [&](const Snapshot& snapshot) {
    return estimate_archived_lag(snapshot, position, open.core->runtime().now());
  };
  if (const std::optional<Lag> archived = SLUICE_TRY(log.with_snapshot(estimate))) return *archived;
  const auto replay = SLUICE_TRY(Replay::start_own(
      open.log, open.core->read_pool(),
      {.partitions = {position.partition}, .resume = {position}, .skip_damaged = true}));
  std::uint64_t offset = position.offset;
  Slice slice;
  do {
    slice = SLUICE_TRY(replay->next());
    if (slice.kind() == Slice::Kind::kExpired) lag.expired_records += slice.loss().records;
    if (slice.kind() == Slice::Kind::kExpired || slice.kind() == Slice::Kind::kRewound) {
      offset = slice.position().offset;
    }
  } while (slice.empty() && !slice.caught_up());
  if (!slice.empty()) {
    lag.age = std::max(open.core->runtime().now() - slice.begin()->append_time(), lag.age);
  }
  lag.records = SLUICE_TRY(count_records(log, offset));
  return lag;
}

}  // namespace sluice::engine
