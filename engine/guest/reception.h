#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "engine/directory/layout.h"
#include "engine/guest/visit.h"
#include "io/acceptor.h"
#include "io/disk.h"

namespace sluice::engine {

// Admits the guests of one stream's writer, and gives each a thread.
// Threads: any number of callers at once.
class Reception {
 public:
  // For the holder of the WriterLock. Guests wait from now on, until open().
  Reception(io::Disk& disk, io::Acceptor& acceptor, Layout layout);
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;
  ~Reception();

  Result<> open(Hospitality host);
  // Before the lock is let go, after which the socket may be another writer's.
  void stop_listening();
  // Lets each guest have the answers that it is waiting for. Not from a guest's thread.
  void see_guests_out();

 private:
  struct Guest {
    explicit Guest(io::LocalSocket the_socket) : socket(std::move(the_socket)) {}

    io::LocalSocket socket;
    std::thread thread;
    std::atomic<bool> has_left = false;
  };

  void admit(io::LocalSocket socket);

  io::Disk& disk_;
  io::Acceptor& acceptor_;
  const Layout layout_;
  std::optional<Hospitality> host_;

  std::mutex listener_mutex_;
  io::Result<io::Descriptor> listener_;

  std::mutex guests_mutex_;
  std::list<Guest> guests_;
};

}  // namespace sluice::engine
