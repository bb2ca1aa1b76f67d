#include "serve/server.h"

#include "common/console.h"
#include "common/stop.h"
#include "common/text.h"
#include "serve/http_exchange.h"

namespace sluice::serve {
namespace {

constexpr std::chrono::milliseconds kTickInterval{500};
constexpr std::chrono::seconds kDrainTime{10};
constexpr std::size_t kMaxScrapers = 32;

}  // namespace

Server::Server(Engine engine, Settings settings)
    : settings_(std::move(settings)),
      catalog_(*network_, log_, std::move(engine), settings_.directory, settings_.max_streams,
               [this](const ServedStream& stream) {
                 for (const auto& session : sessions_) session->evict_from(stream);
               }),
      broker_{.loop = *network_,
              .log = log_,
              .catalog = catalog_,
              .users = std::move(settings_.users),
              .max_frame_bytes = settings_.max_frame_bytes,
              .max_subscriptions = settings_.max_subscriptions} {}

cli::Outcome<> Server::run() {
  // The ports first, so that a second server fails before it has touched a stream.
  const Endpoint clients =
      SLUICE_TRY(listen(settings_.port, [this](Accepted each) { accept_client(std::move(each)); }));
  std::string metrics_note;
  if (settings_.metrics_port) {
    const Endpoint scrapers = SLUICE_TRY(listen(
        *settings_.metrics_port, [this](Accepted each) { accept_scraper(std::move(each)); }));
    metrics_note = fmt::format(", with metrics at http://{}/metrics", describe(scrapers));
  }
  SLUICE_TRY(catalog_.open_all());
  const auto stop = SLUICE_TRY(network_->watch(cli::stop_descriptor()));
  stop->arm([this] { drain(); });
  cli::say(fmt::format("serving {} in {} on {}{}{}",
                       cli::counted(catalog_.streams().size(), "stream"), settings_.directory,
                       describe(clients), settings_.tls ? " by TLS" : "", metrics_note));
  network_->run();
  return catalog_.close_all();
}

cli::Outcome<Endpoint> Server::listen(std::uint16_t port, const Network::OnAccept& on_accept) {
  Endpoint endpoint{settings_.bind.value_or("127.0.0.1"), port};
  endpoint.port = SLUICE_TRY(network_->listen(endpoint, on_accept));
  // For clients to which localhost means this, on hosts that have it.
  if (!settings_.bind) std::ignore = network_->listen({"::1", endpoint.port}, on_accept);
  return endpoint;
}

void Server::accept_client(Accepted accepted) {
  const std::string peer = describe(accepted.remote);
  if (broker_.sessions >= settings_.max_connections) {
    log_.warn(fmt::format("{}: closed: --max-connections is {}", peer, settings_.max_connections));
    return;
  }
  std::unique_ptr<Transport> transport = std::move(accepted.transport);
  if (settings_.tls) {
    transport = settings_.tls->wrap(*network_, std::move(transport), [this, peer](const auto& why) {
      log_.warn(fmt::format("{}: TLS failed: {}", peer, why));
    });
  }
  Endpoint advertised{settings_.advertised_host.value_or(accepted.local.host),
                      settings_.advertised_port.value_or(accepted.local.port)};
  admit(sessions_,
        std::make_shared<Session>(broker_, std::move(transport), peer, std::move(advertised)));
}

void Server::accept_scraper(Accepted accepted) {
  if (scrapers_.size() >= kMaxScrapers) return;
  const auto make_metrics = [this](std::move_only_function<void(std::string)> then) {
    catalog_.look_for({}, [this, then = std::move(then)]() mutable {
      network_->offload(
          Lane::kMetrics, [census = take_census()] { return metrics_page(census); },
          std::move(then));
    });
  };
  admit<Connection>(scrapers_, std::make_shared<HttpExchange>(
                                   *network_, std::move(accepted.transport), make_metrics));
}

template <typename Kind>
void Server::admit(std::set<std::shared_ptr<Kind>>& kept, const std::shared_ptr<Kind>& connection) {
  kept.insert(connection);
  connection->start([this, &kept, weak = std::weak_ptr(connection)] {
    kept.erase(weak.lock());
    if (sessions_.empty() && scrapers_.empty()) ticker_.reset();
  });
  if (ticker_) return;
  ticker_ = network_->timer(kTickInterval);
  ticker_->arm([this] { tick(); });
}

// A copy, since they can close while they are visited.
std::vector<std::shared_ptr<Connection>> Server::connections() const {
  std::vector<std::shared_ptr<Connection>> all(sessions_.begin(), sessions_.end());
  all.insert(all.end(), scrapers_.begin(), scrapers_.end());
  return all;
}

Census Server::take_census() const {
  Census census{.connections = sessions_.size(), .subscriptions = broker_.subscriptions};
  for (const auto& [name, stream] : catalog_.streams()) {
    census.streams.push_back({stream->handle, stream->naming.partitions});
  }
  for (const auto& session : sessions_) {
    census.publishers += session->publisher_count();
    for (const auto& [id, consuming] : session->subscriptions()) {
      const Subscription& each = *consuming.subscription;
      if (!each.position()) continue;
      census.active_subscriptions.push_back(
          {each.place().name(), session->peer(), id, consuming.name, each.position()->offset});
    }
  }
  return census;
}

void Server::tick() {
  const Clock::time_point now = Clock::now();
  broker_.scheduler.tick(now);
  for (const auto& connection : connections()) {
    if (drain_deadline_ && now >= *drain_deadline_) {
      connection->abort();
    } else {
      connection->tick(now);
    }
  }
  if (ticker_) ticker_->arm([this] { tick(); });
}

void Server::drain() {
  drain_deadline_ = Clock::now() + kDrainTime;
  network_->stop_listening();
  for (const auto& connection : connections()) connection->drain();
}

}  // namespace sluice::serve
