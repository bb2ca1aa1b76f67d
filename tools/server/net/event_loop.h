// What the server needs of its surroundings. network.cc provides it with Asio.
// Threads: everything in the server runs "on the loop", unless it says otherwise. That is on one of
// several threads, but never two things at once.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "sluice/error.h"

namespace sluice::server {

using Task = std::move_only_function<void()>;
using Clock = std::chrono::steady_clock;

struct Endpoint {
  std::string host;
  std::uint16_t port = 0;
  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

// One connection's bytes. It has at most one read and one write under way, whose buffers must last
// until they are done. Callbacks never come from within the call.
class Transport {
 public:
  // Told how many bytes were moved: 0 at the end, or after any failure.
  using Done = std::move_only_function<void(std::size_t)>;

  virtual ~Transport() = default;
  virtual void read_some(std::span<char> into, Done done) = 0;
  virtual void write_some(std::string_view bytes, Done done) = 0;
  // After the last write is done.
  virtual void end_sending() = 0;
  // Ends what is under way.
  virtual void close() = 0;
};

// Calls a task once, when what it waits for has happened. Destroying it cancels the call.
class Trigger {
 public:
  virtual ~Trigger() = default;
  virtual void arm(Task task) = 0;
};

// Each is a thread for calls that block, so that one kind of waiting does not hold up another.
// kReplays, kTails and kArchive have several, and so keep no order.
enum class Lane {
  kCatalog,
  kOffsets,
  kLookups,
  kReplays,
  kTails,
  kFilters,
  kMetrics,
  kPasswords,
  kArchive,
  // These two wait for etcd, and start with their first work.
  kClusterLookups,
  kClusterChanges
};
inline constexpr std::size_t kEagerLaneCount = 9;

class EventLoop {
 public:
  virtual ~EventLoop() = default;

  // From any thread. What threads other than the loop's post runs in order.
  virtual void post(Task task) = 0;
  // The loop does not end while this exists.
  virtual std::shared_ptr<void> keep_running() = 0;
  // Fires this long after it is armed.
  virtual std::unique_ptr<Trigger> timer(std::chrono::milliseconds delay) = 0;
  // Fires while `descriptor`, which must outlive it, is readable.
  virtual Result<std::unique_ptr<Trigger>> watch(int descriptor) = 0;

  // Runs `work` on the lane, after its earlier work, and then gives its result to `then` on the
  // loop. Both are destroyed on the loop.
  template <typename Work, typename Then>
  void offload(Lane lane, Work work, Then then) {
    run_on(lane, [this, running = keep_running(), work = std::move(work),
                  then = std::move(then)]() mutable {
      auto result = work();
      post([running = std::move(running), work = std::move(work), then = std::move(then),
            result = std::move(result)]() mutable {
        static_cast<void>(work);  // Only carried here.
        then(std::move(result));
      });
    });
  }

  // Runs `then` on the loop, once the lane has done its work so far.
  void after(Lane lane, Task then) {
    offload(lane, [] { return true; }, [then = std::move(then)](bool /*done*/) mutable { then(); });
  }

 private:
  virtual void run_on(Lane lane, Task task) = 0;
};

}  // namespace sluice::server
