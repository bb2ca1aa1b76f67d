#include "server/broker/offset_store.h"

#include "common/text.h"
#include "server/broker/quotas.h"
#include "sluice/positions.h"

namespace sluice::server {

OffsetStore::Owner OffsetStore::owner_of(const ServedPartition& partition,
                                         const std::string& name) {
  const Stream& stream = partition.stream->handle;
  return {stream.path(), stream.id(), partition.number, name};
}

bool OffsetStore::store(const ServedPartition& partition, const std::string& name,
                        std::uint64_t offset) {
  if (partition.stream->replicated) return replicated_.store(partition, name, offset);
  const std::scoped_lock lock(mutex_);
  if (unwritten_.empty()) {
    loop_.offload(
        Lane::kOffsets, [this] { return write_new(); },
        [this](const Result<>& written) {
          if (written) return;
          has_failed_ = true;
          log_.warn("an offset is not stored yet: " + written.error().message);
        });
  }
  unwritten_.insert_or_assign(owner_of(partition, name),
                              Unwritten{partition.stream->handle, offset});
  return unwritten_.size() < Quotas::kUnwrittenOffsets;
}

void OffsetStore::when_written(const ServedPartition& partition, Task then) {
  if (partition.stream->replicated) {
    replicated_.when_settled(std::move(then));
  } else {
    loop_.after(Lane::kOffsets, std::move(then));
  }
}

Result<> OffsetStore::write(const Owner& owner, const Unwritten& unwritten) {
  const auto& [path, stream_id, partition, name] = owner;
  // The highest offset, which is -1 to some clients, wraps to the position before any record.
  Result<> stored =
      store_offset(unwritten.stream, name, partition, unwritten.offset + 1, WhileRunning::kStore);
  if (stored || stored.error().code == ErrorCode::kNotFound) {
    failed_.erase(owner);
  } else if (failed_.size() < Quotas::kFailedOffsets || failed_.contains(owner)) {
    failed_.insert_or_assign(owner, unwritten);
  }
  return stored;
}

Result<> OffsetStore::write_new() {
  Offsets taken;
  {
    const std::scoped_lock lock(mutex_);
    taken.swap(unwritten_);
  }
  Result<> outcome;
  for (const auto& [owner, unwritten] : taken) {
    if (Result<> stored = write(owner, unwritten); !stored) outcome = std::move(stored);
  }
  return outcome;
}

Result<> OffsetStore::write_failed() {
  Result<> outcome;
  for (const auto& [owner, unwritten] : std::exchange(failed_, {})) {
    if (Result<> stored = write(owner, unwritten); !stored) outcome = std::move(stored);
  }
  return outcome;
}

void OffsetStore::retry_failed() {
  if (!std::exchange(has_failed_, false)) return;
  loop_.offload(
      Lane::kOffsets, [this] { return write_failed(); },
      [this](const Result<>& written) { has_failed_ |= !written; });
}

cli::Outcome<> OffsetStore::finish() {
  const Result<> written = write_failed();
  if (const std::size_t lost = replicated_.abandoned_count(); lost > 0) {
    return cli::fail("{} could not be stored: no majority took them", cli::counted(lost, "offset"));
  }
  if (failed_.empty()) return {};
  return cli::fail("{} could not be stored: {}", cli::counted(failed_.size(), "offset"),
                   written.error().message);
}

void OffsetStore::query(const ServedPartition& partition, const std::string& name,
                        std::move_only_function<void(Queried)> then) {
  if (partition.stream->replicated) {
    replicated_.query(partition, name, std::move(then));
    return;
  }
  const auto read = [this, owner = owner_of(partition, name), stream = partition.stream->handle,
                     number = partition.number, name]() -> Queried {
    if (const auto failed = failed_.extract(owner)) SLUICE_TRY(write(owner, failed.mapped()));
    const std::optional<Position> position = SLUICE_TRY(stored_position(stream, name, number));
    if (!position || position->offset == 0) return std::nullopt;
    return position->offset - 1;
  };
  loop_.offload(Lane::kOffsets, read, std::move(then));
}

}  // namespace sluice::server
