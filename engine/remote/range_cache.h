#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "io/buffer_pool.h"
#include "io/disk.h"
#include "io/event.h"
#include "sluice/error.h"

namespace sluice::engine {

// One ranged read of an object.
struct Fetch {
  Fetch(std::uint64_t the_object, std::uint64_t the_position,
        std::shared_ptr<io::Buffer> the_buffer, std::span<char> the_bytes)
      : object(the_object),
        position(the_position),
        buffer(std::move(the_buffer)),
        bytes(the_bytes) {}

  bool covers(io::ByteRange range) const {
    return position <= range.position &&
           range.position + range.size_bytes <= position + bytes.size();
  }

  const std::uint64_t object;  // Its token.
  const std::uint64_t position;
  const std::shared_ptr<io::Buffer> buffer;
  const std::span<char> bytes;  // Within `buffer`.

  bool is_kept = false;                  // In a cache from before it begins.
  std::atomic<bool> is_claimed = false;  // By the thread that makes the request.
  io::Latch done;
  Result<std::size_t> filled_bytes = 0;  // Once it is done.
};

// The fetches that were used last, some perhaps still under way. It shares their buffers with
// whoever asked for them, so keeping one copies nothing.
// Threads: any but a worker.
class RangeCache {
 public:
  explicit RangeCache(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  // Null unless one has all of the range, or may yet.
  std::shared_ptr<Fetch> find(std::uint64_t object, io::ByteRange range) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(fetches_, [&](const auto& fetch) {
      return fetch->object == object && fetch->covers(range) &&
             (!fetch->done.is_open() || fetch->filled_bytes == fetch->bytes.size());
    });
    if (found == fetches_.end()) return nullptr;
    fetches_.splice(fetches_.begin(), fetches_, found);
    return fetches_.front();
  }

  // False if it is too large.
  bool keep(const std::shared_ptr<Fetch>& fetch) {
    if (cost_bytes(*fetch) > max_bytes_) return false;
    const std::scoped_lock lock(mutex_);
    fetches_.push_front(fetch);
    for (held_bytes_ += cost_bytes(*fetch); held_bytes_ > max_bytes_; fetches_.pop_back()) {
      held_bytes_ -= cost_bytes(*fetches_.back());
    }
    return true;
  }

  void forget(std::uint64_t object) {
    const std::scoped_lock lock(mutex_);
    fetches_.remove_if([&](const auto& fetch) {
      if (fetch->object == object) held_bytes_ -= cost_bytes(*fetch);
      return fetch->object == object;
    });
  }

 private:
  // It holds few enough that a search of all costs nothing beside a request.
  std::size_t cost_bytes(const Fetch& fetch) const {
    constexpr std::size_t kMaxFetches = 1024;
    return std::max(fetch.bytes.size(), max_bytes_ / kMaxFetches);
  }

  const std::size_t max_bytes_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Fetch>> fetches_;  // The last used first.
  std::size_t held_bytes_ = 0;
};

}  // namespace sluice::engine
