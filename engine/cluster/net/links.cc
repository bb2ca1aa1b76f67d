#include "engine/cluster/net/links.h"

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <limits>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/cluster/net/link.h"
#include "engine/cluster/net/notice_limiter.h"
#include "engine/cluster/net/sockets.h"
#include "sluice/limits.h"

namespace sluice::cluster {
namespace {

constexpr std::chrono::milliseconds kFirstRedialDelay{50};
constexpr std::chrono::milliseconds kLongestRedialDelay{1000};
// Time is counted in sweeps, so that a pause of this process is not held against the others.
constexpr std::chrono::milliseconds kSweepInterval{500};
constexpr int kMaxConnectingSweeps = 4;
constexpr int kMaxSilentSweeps = 10;  // Also for the handshake and the hellos together.
// Accepted connections that have yet to say who they are. One more ends the oldest.
constexpr std::size_t kMaxStrangers = 2 * limits::kMaxClusterNodes;
// From one connection, before the others get their turn.
constexpr int kMaxReadsInTurn = 16;

struct PeerConnection {
  PeerConnection(asio::io_context& loop, const Roster& roster, std::string dialled_peer)
      : socket(loop), link(roster, std::move(dialled_peer)) {}

  Tcp::socket socket;
  Link link;
  std::string address;
  int silent_sweeps = 0;
  bool is_announced = false;
  bool is_touched = false;
  bool awaits_room = false;
  bool is_closed = false;
};

class AsioLinks final : public Links {
  using Task = std::move_only_function<void()>;
  using Shared = std::shared_ptr<PeerConnection>;

  // Every handler is wrapped in this. So no call of a user writes to a socket, or raises an event.
  template <typename Handler>
  auto turn(Handler handler) {
    return [this, inner = std::move(handler)](const auto&... arguments) mutable -> void {
      inner(arguments...);
      settle();
    };
  }

 public:
  AsioLinks(Roster roster, Events events)
      : roster_(std::move(roster)), events_(std::move(events)) {}
  ~AsioLinks() override { stop(); }

  Result<> listen(const std::string& address) {
    return listen_for_peers(acceptor_, address, roster_.tls != nullptr);
  }

  void set_peers(std::uint64_t own_incarnation, std::map<std::string, Peer> peers) override {
    peers.erase(roster_.node);
    const auto has_changed = [&](const std::string& name) {
      return own_incarnation != roster_.incarnation || !peers.contains(name) ||
             !roster_.peers.contains(name) || peers.at(name) != roster_.peers.at(name);
    };
    for (const Shared& each : connections_) {
      if (!each->link.peer().empty() && has_changed(each->link.peer())) end(each, "");
    }
    std::erase_if(redials_, [&](const auto& each) { return has_changed(each.first); });
    roster_.incarnation = own_incarnation;
    roster_.peers = std::move(peers);
    asio::post(loop_, turn([this] {
                 if (!std::exchange(has_peers_, true)) accept();
                 dial_missing();
               }));
  }

  void send(const std::string& peer, Packet packet) override {
    const auto found = announced_.find(peer);
    if (found == announced_.end()) return;
    found->second->link.send(std::move(packet));
    touch(found->second);
  }

  void post_after(std::chrono::nanoseconds delay, Task task) override {
    auto timer = std::make_unique<asio::steady_timer>(loop_, delay);
    asio::steady_timer& started = *timer;
    started.async_wait(
        turn([kept = std::move(timer), due = std::move(task)](std::error_code) mutable { due(); }));
  }

  void run() override {
    sweep();
    loop_.run();
    close_socket(acceptor_);
    for (const Shared& each : connections_) close_socket(each->socket);
    announced_.clear();
  }

  void post(Task task) override {
    std::unique_lock lock(mutex_);
    if (is_stopped_) return;
    posted_.push_back(std::move(task));
    if (posted_.size() > 1) return;  // The loop has been told.
    lock.unlock();
    asio::post(loop_, turn([this] { run_posted(); }));
  }

  void stop() override {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(is_stopped_, true)) return;
    asio::post(loop_, [this] {
      run_posted();
      settle();
      loop_.stop();
    });
  }

 private:
  struct Redial {
    bool is_due = true;  // Neither connected, nor being dialled, nor waiting.
    std::chrono::milliseconds delay = kFirstRedialDelay;
  };

  void run_posted() {
    if (const std::scoped_lock lock(mutex_); !posted_.empty()) running_.swap(posted_);
    for (Task& task : running_) task();
    running_.clear();
  }

  void touch(const Shared& connection) {
    if (!std::exchange(connection->is_touched, true)) touched_.push_back(connection);
  }

  void end(const Shared& connection, std::string cause) {
    connection->link.end(std::move(cause));
    touch(connection);
  }

  // Writes what a turn has sent, and closes what it has ended.
  void settle() {
    // NOLINTNEXTLINE(modernize-loop-convert): events add to it.
    for (std::size_t at = 0; at < touched_.size(); ++at) {
      const Shared connection = std::move(touched_[at]);
      connection->is_touched = false;
      Link& link = connection->link;
      if (!link.ending() && link.has_started() && !connection->awaits_room && !link.write()) {
        await_room(connection);
      }
      if (link.ending()) close(connection);
    }
    touched_.clear();
  }

  void await_room(const Shared& connection) {
    connection->awaits_room = true;
    connection->socket.async_wait(Tcp::socket::wait_write,
                                  turn([this, connection](std::error_code) {
                                    connection->awaits_room = false;
                                    touch(connection);
                                  }));
  }

  void close(const Shared& connection) {
    if (std::exchange(connection->is_closed, true)) return;
    close_socket(connection->socket);
    std::erase(connections_, connection);
    const Link& link = connection->link;
    if (!link.ending()->empty()) notice(subject_of(*connection) + ": " + *link.ending());
    if (link.has_dialled()) dial_later(link.peer());
    if (!connection->is_announced) return;
    announced_.erase(link.peer());
    events_.on_disconnected(link.peer());
  }

  static std::string subject_of(const PeerConnection& connection) {
    const std::string& peer = connection.link.peer();
    if (connection.is_announced) return "closed the connection to node " + peer;
    if (peer.empty()) return "refused a peer's connection from " + connection.address;
    return "cannot connect to node " + peer + " at " + one_line(connection.address);
  }

  void notice(const std::string& line) {
    if (events_.on_notice && notices_.admits(line, std::chrono::steady_clock::now())) {
      events_.on_notice(line);
    }
  }

  void sweep() {
    for (const Shared& each : connections_) {
      const int allowed = each->link.has_started() ? kMaxSilentSweeps : kMaxConnectingSweeps;
      if (++each->silent_sweeps <= allowed) continue;
      end(each, each->is_announced ? "it has been silent for 5 s" : "it does not answer in time");
    }
    post_after(kSweepInterval, [this] { sweep(); });
  }

  void accept() {
    acceptor_.async_wait(Tcp::acceptor::wait_read, turn([this](std::error_code) {
                           const std::error_code error = accept_one();
                           if (!error || error.value() == EAGAIN || error.value() == ECONNABORTED) {
                             accept();
                             return;
                           }
                           notice("cannot accept a peer's connection: " + error.message());
                           post_after(kSweepInterval, [this] { accept(); });
                         }));
  }

  std::error_code accept_one() {
    const auto connection = std::make_shared<PeerConnection>(loop_, roster_, "");
    Tcp::endpoint from;
    auto size_bytes = static_cast<socklen_t>(from.capacity());
    const int accepted = ::accept4(acceptor_.native_handle(), from.data(), &size_bytes,
                                   SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (const auto error = adopt_socket(connection->socket, from, accepted)) return error;
    connection->address = from.address().to_string();

    const auto is_stranger = [](const Shared& each) { return each->link.peer().empty(); };
    if (std::cmp_greater_equal(std::ranges::count_if(connections_, is_stranger), kMaxStrangers)) {
      end(*std::ranges::find_if(connections_, is_stranger), "too many wait to say who they are");
    }
    connections_.push_back(connection);
    if (may_talk_to(connection, from)) start(connection);
    return {};
  }

  bool may_talk_to(const Shared& connection, const Tcp::endpoint& other) {
    if (!roster_.tls && !other.address().is_loopback()) {
      end(connection, needs_tls(other.address().to_string()));
    }
    return !connection->link.ending();
  }

  void dial_missing() {
    for (const auto& [name, peer] : roster_.peers) {
      const auto is_to_it = [&](const Shared& each) { return each->link.peer() == name; };
      if (name > roster_.node && std::exchange(redials_[name].is_due, false) &&
          std::ranges::none_of(connections_, is_to_it)) {
        dial(name, peer.address);
      }
    }
  }

  void dial_later(const std::string& name) {
    if (!roster_.peers.contains(name)) return;
    std::chrono::milliseconds& delay = redials_[name].delay;
    post_after(delay, [this, name] {
      if (redials_.contains(name)) redials_.at(name).is_due = true;
      dial_missing();
    });
    delay = std::min(delay * 3 / 2, kLongestRedialDelay);
  }

  void dial(const std::string& name, const std::string& address) {
    const auto connection = std::make_shared<PeerConnection>(loop_, roster_, name);
    connection->address = address;
    connections_.push_back(connection);
    const Result<HostAndPort> parts = parse_peer_address(address, roster_.tls != nullptr);
    if (!parts) {
      end(connection, parts.error().message);
      return;
    }
    std::error_code is_name;
    const asio::ip::address number = asio::ip::make_address(parts->host, is_name);
    if (!is_name) {  // It need not queue behind the look-ups of other peers.
      connect(connection, {{number, static_cast<std::uint16_t>(std::stoi(parts->port))}});
      return;
    }
    // A look-up cannot be called off, so it has no time limit here: another would only queue up.
    connection->silent_sweeps = std::numeric_limits<int>::min();
    resolver_.async_resolve(
        parts->host, parts->port, Tcp::resolver::numeric_service,
        turn([this, connection](std::error_code error, const Tcp::resolver::results_type& found) {
          if (error) {
            end(connection, error.message());
          } else {
            connect(connection, {found.begin(), found.end()});
          }
        }));
  }

  // Tries each in turn.
  void connect(const Shared& connection, std::vector<Tcp::endpoint> endpoints) {
    const Tcp::endpoint first = endpoints.front();
    endpoints.erase(endpoints.begin());
    if (!may_talk_to(connection, first)) return;
    connection->silent_sweeps = 0;
    auto on_done = turn([this, connection, others = std::move(endpoints)](std::error_code error) {
      if (connection->link.ending()) return;
      if (!error) {
        start(connection);
      } else if (others.empty()) {
        end(connection, error.message());
      } else {
        close_socket(connection->socket);
        connect(connection, others);
      }
    });
    if (const auto error = adopt_socket(connection->socket, first, open_peer_socket(first))) {
      asio::post(loop_, [on_done, error]() mutable { on_done(error); });
    } else {
      connection->socket.async_connect(first, std::move(on_done));
    }
  }

  void start(const Shared& connection) {
    std::error_code ignored;
    std::ignore = connection->socket.set_option(Tcp::no_delay(true), ignored);
    connection->silent_sweeps = 0;
    connection->link.start(connection->socket.native_handle());
    receive(connection);
  }

  void receive(const Shared& connection) {
    Link& link = connection->link;
    bool has_more = true;
    for (int reads = 0; has_more && reads < kMaxReadsInTurn && !link.ending(); ++reads) {
      has_more = link.read();
      deliver(connection);
    }
    touch(connection);
    if (link.ending()) return;
    if (link.is_open()) {
      connection->silent_sweeps = 0;
      if (link.is_within_frame() && events_.on_traffic) events_.on_traffic(link.peer());
    }
    auto again = turn([this, connection](std::error_code = {}) { receive(connection); });
    if (has_more) {
      asio::post(loop_, std::move(again));
    } else {
      connection->socket.async_wait(Tcp::socket::wait_read, std::move(again));
    }
  }

  void deliver(const Shared& connection) {
    Link& link = connection->link;
    if (!link.is_open()) link.take_packet();
    if (!link.is_open()) return;
    if (!connection->is_announced) announce(connection);
    while (std::optional<Packet> packet = link.take_packet()) {
      if (!events_.on_packet(link.peer(), std::move(*packet))) link.end("it sent a bad message");
    }
  }

  void announce(const Shared& connection) {
    const std::string& peer = connection->link.peer();
    if (announced_.contains(peer)) {
      const Shared replaced = announced_.at(peer);
      replaced->link.end("");
      close(replaced);
    }
    if (connection->link.has_dialled()) redials_[peer].delay = kFirstRedialDelay;
    connection->is_announced = true;
    announced_[peer] = connection;
    events_.on_connected(peer);
  }

  // These outlast the loop, whose tasks may post as they are destroyed.
  Roster roster_;
  Events events_;
  std::mutex mutex_;
  bool is_stopped_ = false;

  asio::io_context loop_{1};
  Tcp::acceptor acceptor_{loop_};
  Tcp::resolver resolver_{loop_};
  std::vector<Task> posted_;  // Under the mutex.
  std::vector<Task> running_;

  bool has_peers_ = false;
  std::vector<Shared> connections_;  // The oldest first.
  std::map<std::string, Shared> announced_;
  std::vector<Shared> touched_;
  std::map<std::string, Redial> redials_;
  NoticeLimiter notices_;
};

}  // namespace

Result<std::unique_ptr<Links>> Links::make(Setup setup, Events events) {
  SLUICE_TRY(check_cluster_or_node_name("cluster", setup.cluster));
  SLUICE_TRY(check_cluster_or_node_name("node", setup.node));
  SLUICE_TRY(parse_peer_address(setup.address, setup.tls.has_value()));
  Roster roster{.cluster = setup.cluster, .node = setup.node};
  if (setup.tls) roster.tls = SLUICE_TRY(load_peer_tls(*setup.tls, setup.node));
  try {
    auto links = std::make_unique<AsioLinks>(std::move(roster), std::move(events));
    SLUICE_TRY(links->listen(setup.bind.empty() ? setup.address : setup.bind));
    return links;
  } catch (const std::system_error& failure) {
    return net_error(ErrorCode::kNoResources,
                     std::string("cannot start the cluster's loop: ") + failure.what());
  }
}

}  // namespace sluice::cluster
