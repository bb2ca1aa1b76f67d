// A Runner's threads, from start to stop, and what it does for its Node.
#include "engine/cluster/runner.h"

#include <chrono>
#include <functional>
#include <tuple>
#include <utility>

#include "engine/cluster/failure.h"
#include "io/support/try.h"
#include "sluice/limits.h"

namespace sluice::cluster {
namespace {

constexpr std::size_t kDiskThreads = 8;
constexpr std::size_t kEtcdThreads = 8;
constexpr std::chrono::seconds kLastStoresTime{1};
constexpr std::chrono::seconds kHandOverTime{2};
constexpr std::chrono::milliseconds kLeavingInterval{5};

}  // namespace

Runner::Runner(ClusterOptions options, std::shared_ptr<Etcd> etcd)
    : options_(std::move(options)), etcd_(std::move(etcd)) {}

Runner::~Runner() { std::ignore = stop(); }

Result<> Runner::start(const Engine& engine) {
  const Links::Setup setup{options_.etcd.cluster, options_.node, options_.peer_address,
                           options_.peer_bind, options_.peer_tls};
  // The lock comes first, so that a second start in a directory is not told of a port in use.
  identity_ = SLUICE_TRY(Identity::lock(options_));
  links_ = SLUICE_TRY(Links::make(setup, link_events()));
  SLUICE_TRY(identity_->join(*etcd_, options_));
  Listing listing = SLUICE_TRY(etcd_->list(""));
  const Revision revision = listing.revision;

  Surroundings& surroundings = *this;
  node_.emplace(surroundings,
                Node::Setup{engine, options_.directory, options_.node, identity_->incarnation()});
  offsets_.emplace(surroundings, catalog_, *views_, identity_->start_token());
  post([this, first = std::move(listing)] {
    if (identity_->has_replaced_another()) {
      notice(
          "this directory is new, a copy or out of date, so its replicas do not vote until they "
          "have caught up");
    }
    last_roll_call_ = first.revision;
    take_listing(first);
    tick();
  });
  SLUICE_TRY(start_threads(revision));
  return views_->wait_until_at(revision);
}

Result<> Runner::start_threads(Revision watch_after) {
  SLUICE_TRY(disk_pool_.start("sluice-replica", kDiskThreads));
  SLUICE_TRY(etcd_pool_.start("sluice-etcd", kEtcdThreads));
  SLUICE_TRY(offsets_->start());
  watch_thread_ = SLUICE_TRY(
      start_named_thread("sluice-watch", std::bind_front(&Runner::watch_etcd, this, watch_after)));
  const auto run = [this] {
    loop_id_ = std::this_thread::get_id();
    links_->run();
    wind_down();
    loop_id_ = std::thread::id();
  };
  loop_thread_ = SLUICE_TRY(start_named_thread("sluice-cluster", run));
  return {};
}

Links::Events Runner::link_events() {
  return {.on_connected = [this](const std::string& peer) { node_->note_connected(peer); },
          .on_disconnected = [this](const std::string& peer) { node_->note_disconnected(peer); },
          .on_traffic = [this](const std::string& peer) { node_->note_traffic(peer); },
          .on_packet = std::bind_front(&Runner::receive, this),
          .on_notice = std::bind_front(&Runner::notice, this)};
}

void Runner::tick() {
  if (has_failed_) return;
  node_->tick();
  offsets_->tick();
  ClusterCounters counters = node_->counters();
  counters.reaches_etcd = reaches_etcd_;
  views_->set_counters(counters);
  links_->post_after(Node::kTickInterval, [this] { tick(); });
}

bool Runner::receive(const std::string& peer, const Packet& packet) {
  if (has_failed_) return true;
  if (packet.head.empty() || static_cast<std::uint8_t>(packet.head[0]) < Node::kFirstForeignKind) {
    return node_->receive(peer, packet);
  }
  if (peer != options_.node) node_->note_traffic(peer);
  const std::string_view body = packet.body ? std::string_view(*packet.body) : "";
  switch (static_cast<ForeignKind>(packet.head[0])) {
    case ForeignKind::kHostMessage:
      if (body.size() > limits::kMaxPeerMessageBytes) return false;
      if (options_.on_message) options_.on_message(peer, body);
      return true;
    case ForeignKind::kOffsetRequest:
      return offsets_->take_request(peer, body);
    case ForeignKind::kOffsetAnswer:
      return offsets_->take_answer(body);
  }
  return true;  // From a later version.
}

Uptime Runner::now() { return std::chrono::steady_clock::now().time_since_epoch(); }

void Runner::send(const std::string& node, Packet packet) {
  if (node == options_.node) {
    post([this, packet = std::move(packet)] { receive(options_.node, packet); });
  } else if (!has_failed_) {
    links_->send(node, std::move(packet));
  }
}

void Runner::send_message(std::string node, std::string message) {
  post([this, node = std::move(node), message = std::move(message)]() mutable {
    if (message.size() <= limits::kMaxPeerMessageBytes) {
      send(node, foreign_packet(ForeignKind::kHostMessage, std::move(message)));
    } else {
      notice("a message of " + std::to_string(message.size()) + " bytes to " + in_quotes(node) +
             " is dropped; the limit is " + std::to_string(limits::kMaxPeerMessageBytes));
    }
  });
}

void Runner::transact(Transaction transaction, OnOutcome on_outcome) {
  if (has_failed_) return;
  etcd_pool_.run([this, transaction = std::move(transaction),
                  on_outcome = std::move(on_outcome)]() mutable {
    std::optional<TransactionOutcome> outcome;
    if (!etcd_stop_.stop_requested()) {
      Result<TransactionOutcome> answered = etcd_->transact(transaction, etcd_stop_.get_token());
      if (answered) {
        outcome = *std::move(answered);
      } else if (answered.error().code != ErrorCode::kUnavailable) {
        post(std::bind_front(&Runner::note_refusal, this, answered.error().message));
      }
    }
    post(std::bind_front(std::move(on_outcome), std::move(outcome)));
  });
}

void Runner::note_refusal(const std::string& message) {
  if (std::exchange(last_refusal_, message) != message) notice(message);
}

void Runner::post(Task task) {
  const std::shared_lock lock(links_mutex_);
  if (links_) links_->post(std::move(task));
}

void Runner::notice(const std::string& line) {
  if (options_.on_notice) options_.on_notice(line);
}

Result<> Runner::check_may_wait() const {
  if (loop_id_ != std::this_thread::get_id()) return {};
  return failure(ErrorCode::kInCallback,
                 "this call waits for the cluster's thread; make it from another");
}

Result<> Runner::stop() {
  SLUICE_TRY(check_may_wait());
  const std::scoped_lock lock(stop_mutex_);
  if (loop_thread_.joinable()) {
    post([this] { leave(now() + kLastStoresTime, false); });
    loop_thread_.join();
  } else if (links_) {
    wind_down();  // It has failed to start.
  }
  return closed_;
}

// Waits for the last stores of offsets, and then for other nodes to take the lead.
void Runner::leave(Uptime deadline, bool is_handing_over) {
  const bool is_waiting = is_handing_over ? node_->leads_any() : offsets_->client().is_busy();
  if (is_waiting && now() < deadline) {
    links_->post_after(kLeavingInterval, [=, this] { leave(deadline, is_handing_over); });
  } else if (is_handing_over) {
    links_->stop();
  } else {
    node_->begin_leaving();
    leave(now() + kHandOverTime, true);
  }
}

void Runner::wind_down() {
  views_->close();
  etcd_stop_.request_stop();
  if (watch_thread_.joinable()) watch_thread_.join();
  etcd_pool_.finish();
  disk_pool_.finish();
  if (node_) closed_ = node_->close_streams();
  if (offsets_) offsets_->finish();
  {
    // What was posted goes with it, outside the lock, and before the node that it may refer to.
    std::unique_lock lock(links_mutex_);
    const std::unique_ptr<Links> links = std::move(links_);
    lock.unlock();
  }
  node_.reset();
  identity_.reset();
}

}  // namespace sluice::cluster
