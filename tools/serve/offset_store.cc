#include "serve/offset_store.h"

#include "sluice/positions.h"

namespace sluice::serve {
namespace {

constexpr std::size_t kMaxUnwrittenOffsets = 1024;

}  // namespace

bool OffsetStore::store(const Place& place, const std::string& name, std::uint64_t offset) {
  const Stream& stream = place.stream->handle;
  const std::scoped_lock lock(mutex_);
  if (unwritten_.empty()) {
    loop_.offload(
        Lane::kOffsets, [this] { return write_all(); },
        [this](const Result<>& written) {
          if (!written) log_.warn("an offset was not stored: " + written.error().message);
        });
  }
  unwritten_.insert_or_assign({stream.path(), place.partition, name}, Unwritten{stream, offset});
  return unwritten_.size() < kMaxUnwrittenOffsets;
}

Result<> OffsetStore::write_all() {
  std::map<Owner, Unwritten> taken;
  {
    const std::scoped_lock lock(mutex_);
    taken.swap(unwritten_);
  }
  Result<> outcome;
  for (const auto& [owner, each] : taken) {
    const auto& [path, partition, name] = owner;
    // The highest offset, which is -1 to some clients, wraps to the position before any record.
    if (Result<> stored = store_offset(each.stream, name, partition, each.offset + 1); !stored) {
      outcome = std::move(stored);
    }
  }
  return outcome;
}

void OffsetStore::when_written(Task then) {
  loop_.offload(
      Lane::kOffsets, [] { return true; }, [then = std::move(then)](bool) mutable { then(); });
}

void OffsetStore::query(const Place& place, const std::string& name,
                        std::move_only_function<void(Queried)> then) {
  const auto read = [stream = place.stream->handle, partition = place.partition,
                     name]() -> Queried {
    const Result<std::optional<Position>> position = stored_position(stream, name, partition);
    if (!position) return std::unexpected(position.error());
    if (!*position || (*position)->offset == 0) return std::nullopt;
    return (*position)->offset - 1;
  };
  loop_.offload(Lane::kOffsets, read, std::move(then));
}

}  // namespace sluice::serve
