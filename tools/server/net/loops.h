#pragma once

#include <asio/executor_work_guard.hpp>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "server/net/socket.h"

namespace sluice::server {

// The server's threads, each with sockets of its own. Their system calls and TLS run side by side.
// Everything else that they do is under one lock, so the rest of the server is written as if it had
// one thread.
class Loops {
 public:
  using WorkGuard = asio::executor_work_guard<Executor>;

  explicit Loops(std::size_t count);

  Executor first() { return loops_.front().context.get_executor(); }
  // This thread's, or else the first.
  Executor nearest();
  // The one with the fewest sockets. Needs the lock.
  std::size_t least_busy() const;
  Executor executor(std::size_t number) { return loops_[number].context.get_executor(); }

  // A handler that runs, and is destroyed, under the lock. The loops do not end before that.
  template <typename Handler>
  auto locked(Handler handler) {
    return [this, running = WorkGuard(first()),
            handler = std::move(handler)](auto&&... results) mutable {
      const std::scoped_lock lock(mutex_);
      Handler taken = std::move(handler);
      taken(std::forward<decltype(results)>(results)...);
    };
  }

  // Lets a transport whose socket is of that loop be called from any. Needs the lock.
  std::unique_ptr<Transport> share(std::size_t number, std::unique_ptr<Transport> transport);

  // Until nothing is left to wait for. The caller's thread is the first loop's.
  void run();

 private:
  class SharedTransport;

  struct Loop {
    std::size_t sockets = 0;
    asio::io_context context{1};
  };

  std::mutex mutex_;
  std::deque<Loop> loops_;
};

}  // namespace sluice::server
