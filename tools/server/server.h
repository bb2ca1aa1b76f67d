#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/broker/client.h"
#include "server/broker/retention_rounds.h"
#include "server/net/network.h"
#include "server/net/tls.h"
#include "server/rabbit_stream/front.h"

namespace sluice::server {

// Joins the listening sockets, the protocols' fronts and the broker. It takes connections until a
// stop is requested, and then drains them.
class Server {
 public:
  struct Settings {
    std::string directory;
    std::optional<std::string> host;  // Without it, loopback by IPv4 and IPv6.
    std::uint16_t port = 0;
    std::optional<std::string> metrics_host;  // Likewise.
    std::optional<std::uint16_t> metrics_port;
    // Without them, what each client connected to.
    std::optional<std::string> advertised_host;
    std::optional<std::uint16_t> advertised_port;
    std::optional<Users> users;
    std::optional<Tls> tls;
    std::size_t offered_frame_bytes = 0;
    Quotas quotas;
    std::optional<ClusterOptions> cluster;  // Comes with `advertised_host`.
    std::vector<std::string> streams_to_replicate;
  };

  Server(const Engine& engine, Settings settings);

  [[nodiscard]] cli::Outcome<> run();
  // From any thread.
  void note_guest_change(const std::filesystem::path& directory, GuestChange change);

 private:
  cli::Outcome<Endpoint> listen(const std::optional<std::string>& host, std::uint16_t port,
                                const Tls* tls, const Network::OnAccept& on_accept);
  cli::Outcome<> join_cluster(std::uint16_t port);
  void accept_client(Accepted accepted);
  void accept_scraper(Accepted accepted);
  template <typename Kind>
  void admit(std::set<std::shared_ptr<Kind>>& kept, const std::shared_ptr<Kind>& connection);
  std::vector<std::shared_ptr<Connection>> connections() const;
  Census take_census() const;

  void tick();
  void keep_house();
  void reload();
  // Without `force`, only if the users file has changed.
  void review_logins(bool force, Task then);
  void drain();
  void leave_cluster_if_drained();

  Settings settings_;
  const Engine engine_;
  Log log_;
  std::unique_ptr<Network> network_;
  Peers peers_;
  Catalog catalog_;
  Broker broker_;
  RetentionRounds retention_;
  rabbit_stream::Front stream_front_;
  std::set<std::shared_ptr<Client>> clients_;
  std::set<std::shared_ptr<Connection>> scrapers_;

  std::unique_ptr<Trigger> ticker_;  // Only while there are connections.
  std::unique_ptr<Trigger> housekeeper_;
  std::unique_ptr<Trigger> hangup_;
  bool is_reviewing_logins_ = false;
  std::optional<Clock::time_point> drain_deadline_;
  bool is_leaving_cluster_ = false;
  std::optional<Error> cluster_failure_;
};

}  // namespace sluice::server
