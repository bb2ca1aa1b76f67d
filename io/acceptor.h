#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "io/event.h"
#include "io/local_socket.h"

namespace sluice::io {

// Accepts the connections of any number of listening sockets, on one thread that the first starts.
// A send to a peer that takes nothing for 10 s fails.
// Threads: any number of callers at once, but not from a callback.
class Acceptor {
 public:
  using OnConnection = std::function<void(LocalSocket)>;

  Acceptor() = default;
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  Result<> add(const Descriptor& listener, OnConnection on_connection);
  // Waits for a call that is under way.
  void remove(const Descriptor& listener);

 private:
  Result<> start();
  void run();

  std::mutex mutex_;  // Held during a callback.
  std::map<int, OnConnection> listeners_;
  Descriptor poller_;
  std::optional<Event> stop_;
  std::thread thread_;
};

}  // namespace sluice::io
