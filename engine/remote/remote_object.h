#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/remote/object_keys.h"
#include "engine/remote/range_cache.h"
#include "engine/remote/stores.h"

namespace sluice::engine {

struct RemoteTraffic {
  std::uint64_t requests = 0;
  std::uint64_t bytes = 0;
};

// What this thread has asked for so far, for a caller to tell what a call cost.
RemoteTraffic remote_traffic_of_this_thread();

// While it exists, RemoteObject::fetch on its thread fails with kWouldBlock instead of waiting.
class Impatience {
 public:
  // `awaited` gets each such fetch, where a later call finds it whatever a cache does. `wake` is
  // called from any thread when one is done.
  Impatience(std::vector<std::shared_ptr<Fetch>>& awaited, std::shared_ptr<const io::Event> wake);
  Impatience(const Impatience&) = delete;
  Impatience& operator=(const Impatience&) = delete;
  ~Impatience();

 private:
  friend class RemoteObject;
  std::vector<std::shared_ptr<Fetch>>& awaited_;
  const std::shared_ptr<const io::Event> wake_;
};

// Reads a segment's object through a cache. It is cheap to copy.
// Threads: any but a worker.
class RemoteObject {
 public:
  RemoteObject(std::shared_ptr<ArchiveLink> link, const SegmentKey& key, RangeCache& cache)
      : link_(std::move(link)), key_(key), cache_(&cache) {}

  // The result covers `range`. If the cache has none that does, it fetches what `widen` returns.
  Result<std::shared_ptr<Fetch>> fetch(io::ByteRange range,
                                       const std::function<io::ByteRange()>& widen) const;
  // The same, but it does not wait.
  void prefetch(io::ByteRange range, const std::function<io::ByteRange()>& widen) const;
  // Begins to fill `bytes`, and if that is not done at once, calls `on_done` when it is.
  std::shared_ptr<Fetch> fetch_into(std::uint64_t position, std::shared_ptr<io::Buffer> buffer,
                                    std::span<char> bytes, io::Task on_done) const;

  // Waits for it. If no thread has begun it yet, this one does.
  void finish(const std::shared_ptr<Fetch>& fetch) const;

 private:
  Result<std::shared_ptr<Fetch>> make_fetch(io::ByteRange range) const;
  void await_aside(const std::shared_ptr<Fetch>& fetch, Impatience& impatience) const;
  void run_unless_claimed(const std::shared_ptr<Fetch>& fetch) const;
  void run_aside(const std::shared_ptr<Fetch>& fetch, io::Task on_done) const;
  Result<std::size_t> get(const Fetch& fetch) const;

  std::shared_ptr<ArchiveLink> link_;
  SegmentKey key_;
  RangeCache* cache_;
};

}  // namespace sluice::engine
