#pragma once

#include <cstddef>
#include <expected>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "engine/cluster/net/frames.h"
#include "engine/cluster/net/tls.h"

namespace sluice::cluster {

// The bytes of a connected socket, plain or through TLS. No call waits, or raises SIGPIPE.
class Channel {
 public:
  // An error says why the connection is over. It is empty if the other side has just gone.
  template <typename T = void>
  using Outcome = std::expected<T, std::string>;

  // The socket does not block, and outlasts the channel. A null context means plain TCP.
  static std::unique_ptr<Channel> make(int socket, const TlsContext& tls, bool has_dialled);

  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  // Whether the handshake is over. Until it is, call this when there is input, and then write.
  virtual Outcome<bool> shake_hands() { return true; }
  virtual bool may_be(std::string_view /*node*/) const { return true; }

  // Gives 0 if nothing has come.
  virtual Outcome<std::size_t> read(std::span<char> into) = 0;
  // Whether it has taken more from the socket than it has given.
  virtual bool holds_input() const { return false; }
  // Takes a share of the queue. Returns whether all has gone to the socket.
  virtual Outcome<bool> write(FrameQueue& queue) = 0;
};

}  // namespace sluice::cluster
