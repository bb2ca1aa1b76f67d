// The two ends that tests of Links talk between: a real one, and one that sends what it is told.
#pragma once

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "engine/cluster/net/channel.h"
#include "engine/cluster/net/hello.h"
#include "engine/cluster/net/links.h"
#include "tests/cluster/etcd_server.h"
#include "tests/cluster/results.h"
#include "tests/support/patience.h"

namespace sluice::cluster {

// Links on a thread, with a heartbeat. It refuses the head "bad".
class LinkedNode {
 public:
  explicit LinkedNode(const std::string& name, std::optional<TlsFiles> tls = {},
                      const std::string& cluster = "test")
      : links_(test::must(
            Links::make({cluster, name, port_.address(), "", std::move(tls)}, events()))),
        thread_([this] { links_->run(); }) {}
  LinkedNode(const LinkedNode&) = delete;
  LinkedNode& operator=(const LinkedNode&) = delete;
  ~LinkedNode() { links_->stop(); }

  const test::ReservedPort& port() const { return port_; }
  Links::Peer as_peer(std::uint64_t incarnation = 1) const {
    return {port_.address(), incarnation};
  }

  void on_loop(const std::function<void(Links&)>& work) {
    std::packaged_task<void()> task([&] { work(*links_); });
    std::future<void> done = task.get_future();
    links_->post(std::move(task));
    done.get();
  }
  void know(const std::map<std::string, Links::Peer>& peers, std::uint64_t incarnation = 1) {
    on_loop([&](Links& links) { links.set_peers(incarnation, peers); });
  }
  void send(const std::string& peer, const Packet& packet) {
    on_loop([&](Links& links) { links.send(peer, packet); });
  }

  // Such as "+a-a", for a connection to a that came and went.
  std::string history() const { return locked(history_); }
  std::string notices() const { return locked(notices_); }
  std::vector<Packet> packets() const { return locked(packets_); }
  int traffic() const { return locked(traffic_); }

  bool comes_to(std::string_view start) const {
    return test::eventually([&] { return history().starts_with(start); });
  }
  bool notes(std::string_view text) const {
    return test::eventually([&] { return notices().contains(text); });
  }
  bool receives(std::size_t count) const {
    return test::eventually([&] { return packets().size() >= count; });
  }

 private:
  template <typename T>
  T locked(const T& member) const {
    const std::scoped_lock lock(mutex_);
    return member;
  }

  Links::Events events() {
    const auto with_lock = [this](auto work) {
      return [this, work](const std::string& text) {
        const std::scoped_lock lock(mutex_);
        work(text);
      };
    };
    const auto on_packet = [this](const std::string& /*peer*/, Packet packet) {
      const std::scoped_lock lock(mutex_);
      if (packet.head == "bad") return false;
      if (packet.head == "beat") return true;
      packets_.push_back(std::move(packet));
      return true;
    };
    return {with_lock([this](const std::string& peer) {
              history_ += '+' + peer;
              beat(peer);
            }),
            with_lock([this](const std::string& peer) { history_ += '-' + peer; }),
            with_lock([this](const std::string& /*peer*/) { ++traffic_; }), on_packet,
            with_lock([this](const std::string& line) { notices_ += line + '\n'; })};
  }

  void beat(const std::string& peer) {
    links_->post_after(std::chrono::milliseconds(250), [this, peer] {
      links_->send(peer, {"beat"});
      beat(peer);
    });
  }

  mutable std::mutex mutex_;
  std::string history_;
  std::string notices_;
  std::vector<Packet> packets_;
  int traffic_ = 0;
  test::ReservedPort port_;
  std::unique_ptr<Links> links_;
  std::jthread thread_;
};

// Dials a node.
class RawPeer {
 public:
  explicit RawPeer(const LinkedNode& node, const TlsContext& tls = nullptr)
      : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_in to{AF_INET, htons(node.port().number()), {htonl(INADDR_LOOPBACK)}};
    if (::connect(socket_.number(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0) {
      throw std::runtime_error("cannot connect");
    }
    ::fcntl(socket_.number(), F_SETFL, O_NONBLOCK);
    channel_ = Channel::make(socket_.number(), tls, true);
    while (!channel_->shake_hands().value()) {
      channel_->write(queue_).value();
      await_input();
    }
  }

  void send(Packet packet) {
    queue_.push(std::move(packet));
    while (!channel_->write(queue_).value_or(true)) std::this_thread::yield();
  }
  void greet(const std::string& from, const std::string& to) {
    send({Hello{"test", from, 1, to, 1}.encode()});
  }
  void send_bytes(std::string_view bytes) const {
    ::send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  // Returns what came before.
  std::string await_closing() {
    std::string received;
    std::string space(4096, '\0');
    while (const auto read_bytes = channel_->read(space)) {
      received.append(space, 0, *read_bytes);
      if (!channel_->holds_input()) await_input();
    }
    return received;
  }

 private:
  void await_input() const {
    pollfd wanted{.fd = socket_.number(), .events = POLLIN};
    if (::poll(&wanted, 1, test::kPatienceMs) != 1) throw std::runtime_error("waited in vain");
  }

  io::Descriptor socket_;
  std::unique_ptr<Channel> channel_;
  FrameQueue queue_;
};

}  // namespace sluice::cluster
