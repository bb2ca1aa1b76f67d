#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/outcome.h"
#include "server/net/event_loop.h"
#include "server/net/log.h"
#include "server/net/tls.h"

namespace sluice::server {

struct Accepted {
  std::unique_ptr<Transport> transport;
  Endpoint local;
  Endpoint remote;
};

// The event loops, with the listening sockets.
class Network : public EventLoop {
 public:
  using OnAccept = std::function<void(Accepted)>;

  static std::unique_ptr<Network> make(Log& log, std::size_t loop_count);
  // Empty unless `host` is an IP address.
  static std::optional<bool> is_loopback(const std::string& host);
  // Such as 0.0.0.0.
  static bool is_wildcard(const std::string& host);

  // Returns the port, which the kernel picks if it is 0. `tls` may be null, and must outlive this.
  virtual cli::Outcome<std::uint16_t> listen(const Endpoint& endpoint, const Tls* tls,
                                             OnAccept on_accept) = 0;
  virtual void stop_listening() = 0;
  // Fires when the process has got this signal, which it catches for as long as the Network lives.
  virtual std::unique_ptr<Trigger> catch_signal(int number) = 0;
  // Until nothing is left to wait for.
  virtual void run() = 0;
};

// Such as 127.0.0.1:5552 and [::1]:5552.
inline std::string describe(const Endpoint& endpoint) {
  const std::string& host = endpoint.host;
  return (host.contains(':') ? '[' + host + ']' : host) + ':' + std::to_string(endpoint.port);
}

}  // namespace sluice::server
