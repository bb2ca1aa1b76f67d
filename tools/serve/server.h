#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "serve/broker.h"
#include "serve/metrics_page.h"
#include "serve/network.h"
#include "serve/session.h"
#include "serve/tls.h"

namespace sluice::serve {

// Takes connections until a stop is requested, and then drains them.
class Server {
 public:
  struct Settings {
    std::string directory;
    std::optional<std::string> bind;  // Without it, loopback by IPv4 and IPv6.
    std::uint16_t port = 0;
    std::optional<std::uint16_t> metrics_port;
    // Without them, what each client connected to.
    std::optional<std::string> advertised_host;
    std::optional<std::uint16_t> advertised_port;
    std::optional<Users> users;
    std::optional<Tls> tls;
    std::size_t max_frame_bytes = 0;
    std::size_t max_connections = 0;
    std::size_t max_subscriptions = 0;
    std::size_t max_streams = 0;
  };

  Server(Engine engine, Settings settings);

  [[nodiscard]] cli::Outcome<> run();

 private:
  cli::Outcome<Endpoint> listen(std::uint16_t port, const Network::OnAccept& on_accept);
  void accept_client(Accepted accepted);
  void accept_scraper(Accepted accepted);
  template <typename Kind>
  void admit(std::set<std::shared_ptr<Kind>>& kept, const std::shared_ptr<Kind>& connection);
  std::vector<std::shared_ptr<Connection>> connections() const;
  Census take_census() const;
  void tick();
  void drain();

  Settings settings_;
  std::unique_ptr<Network> network_ = Network::make();
  Log log_;
  Catalog catalog_;
  Broker broker_;
  std::set<std::shared_ptr<Session>> sessions_;
  std::set<std::shared_ptr<Connection>> scrapers_;
  std::unique_ptr<Trigger> ticker_;  // Only while there are connections.
  std::optional<Clock::time_point> drain_deadline_;
};

}  // namespace sluice::serve
