#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/cluster/records/packet.h"
#include "sluice/cluster.h"

namespace sluice::cluster {

// A node's event loop, and its one connection to each other node. It dials again by itself.
// Threads: the one that calls run, except where noted. No event comes from within a call.
class Links {
 public:
  struct Peer {
    std::string address;
    std::uint64_t incarnation = 0;  // A process that gives another is refused.
    friend bool operator==(const Peer&, const Peer&) = default;
  };

  struct Events {
    std::function<void(const std::string& peer)> on_connected;
    std::function<void(const std::string& peer)> on_disconnected;
    std::function<void(const std::string& peer)> on_traffic;  // Of a packet that is not yet whole.
    std::function<bool(const std::string& peer, Packet)> on_packet;  // False closes the connection.
    std::function<void(const std::string& line)> on_notice;
  };

  struct Setup {
    std::string cluster;
    std::string node;
    std::string address;  // That peers are given.
    std::string bind;     // Empty if it is the same.
    std::optional<TlsFiles> tls;
  };

  // Listens. Nothing is accepted or dialled until set_peers.
  [[nodiscard]] static Result<std::unique_ptr<Links>> make(Setup setup, Events events);

  Links() = default;
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  virtual ~Links() = default;

  virtual void set_peers(std::uint64_t own_incarnation, std::map<std::string, Peer> peers) = 0;
  // Dropped unless there is a connection. What is sent in one turn of the loop goes out together.
  // A connection is closed if 512 MiB wait for it, or if nothing has come on it for 5 s.
  virtual void send(const std::string& peer, Packet packet) = 0;

  virtual void post_after(std::chrono::nanoseconds delay, std::move_only_function<void()> task) = 0;
  // Until stop. It then closes every connection, with no events.
  virtual void run() = 0;
  // These two from any thread. What is posted after a stop does not run.
  virtual void post(std::move_only_function<void()> task) = 0;
  virtual void stop() = 0;
};

}  // namespace sluice::cluster
