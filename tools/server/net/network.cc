#include "server/net/network.h"

#include <algorithm>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>
#include <deque>
#include <list>
#include <thread>
#include <vector>

#include "server/net/loops.h"

namespace sluice::server {
namespace {

using asio::ip::tcp;
using Acceptor = asio::basic_socket_acceptor<tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Signals = asio::basic_signal_set<Executor>;
using WorkGuard = Loops::WorkGuard;
using Waited = std::move_only_function<void(const std::error_code&)>;

// Out of descriptors, accepting again at once would spin.
constexpr std::chrono::milliseconds kAcceptRetryDelay{100};

// Asio's calls return their error as well as setting it.
// NOLINTBEGIN(bugprone-unused-return-value)

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(Socket socket) : socket_(std::move(socket)) {}

  void read_some(std::span<char> into, Done done) override {
    socket_.async_read_some(asio::mutable_buffer(into.data(), into.size()), Moved{std::move(done)});
  }
  void write_some(std::string_view bytes, Done done) override {
    socket_.async_write_some(asio::const_buffer(bytes.data(), bytes.size()),
                             Moved{std::move(done)});
  }
  void end_sending() override {
    std::error_code ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
  }
  void close() override {
    std::error_code ignored;
    socket_.close(ignored);
  }

 private:
  Socket socket_;
};

// A wait can have finished, with its handler queued, by the time that it is cancelled. So the task
// stays here, and the handler has only a weak hold on it.
class CancellableTrigger : public Trigger {
 public:
  explicit CancellableTrigger(Loops& loops) : loops_(loops) {}

  void arm(Task task) final {
    *task_ = std::move(task);
    wait(loops_.locked([weak = std::weak_ptr(task_)](const std::error_code& error) {
      const auto held = weak.lock();
      if (held && *held && error != asio::error::operation_aborted) std::exchange(*held, nullptr)();
    }));
  }

 private:
  virtual void wait(Waited waited) = 0;

  Loops& loops_;
  std::shared_ptr<Task> task_ = std::make_shared<Task>();
};

class TimerTrigger final : public CancellableTrigger {
 public:
  TimerTrigger(Loops& loops, std::chrono::milliseconds delay)
      : CancellableTrigger(loops), timer_(loops.nearest()), delay_(delay) {}

 private:
  void wait(Waited waited) override {
    timer_.expires_after(delay_);
    timer_.async_wait(std::move(waited));
  }

  Timer timer_;
  std::chrono::milliseconds delay_;
};

class DescriptorTrigger final : public CancellableTrigger {
 public:
  DescriptorTrigger(Loops& loops, int borrowed, std::error_code& error)
      : CancellableTrigger(loops), descriptor_(loops.first()) {
    descriptor_.assign(borrowed, error);
  }
  ~DescriptorTrigger() override { descriptor_.release(); }

 private:
  void wait(Waited waited) override {
    descriptor_.async_wait(asio::posix::descriptor_base::wait_read, std::move(waited));
  }

  asio::posix::basic_stream_descriptor<Executor> descriptor_;
};

class SignalTrigger final : public CancellableTrigger {
 public:
  SignalTrigger(Loops& loops, Signals& signals) : CancellableTrigger(loops), signals_(signals) {}
  ~SignalTrigger() override {
    std::error_code ignored;
    signals_.cancel(ignored);
  }

 private:
  void wait(Waited waited) override {
    signals_.async_wait([waited = std::move(waited)](const std::error_code& error,
                                                     int /*number*/) mutable { waited(error); });
  }

  Signals& signals_;
};

Endpoint as_endpoint(const tcp::endpoint& endpoint) {
  asio::ip::address address = endpoint.address();
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6());
  }
  return {address.to_string(), endpoint.port()};
}

class Listener {
 public:
  Listener(Loops& loops, const Tls* tls, Log& log, Network::OnAccept on_accept)
      : loops_(loops),
        acceptor_(loops.first()),
        retry_(loops, kAcceptRetryDelay),
        tls_(tls),
        log_(log),
        on_accept_(std::move(on_accept)) {}

  std::uint16_t open(const Endpoint& endpoint, std::error_code& error) {
    const tcp::endpoint wanted(asio::ip::make_address(endpoint.host, error), endpoint.port);
    if (!error) acceptor_.open(wanted.protocol(), error);
    if (!error) acceptor_.set_option(Acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(wanted, error);
    if (!error) acceptor_.listen(Acceptor::max_listen_connections, error);
    return error ? 0 : acceptor_.local_endpoint(error).port();
  }

  void accept() {
    if (!acceptor_.is_open()) return;
    acceptor_.async_accept(loops_.locked([this](const std::error_code& error, Socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) {
        log_.warn("cannot accept a connection: " + error.message());
        retry_.arm([this] { accept(); });
        return;
      }
      hand_over(std::move(socket));
      accept();
    }));
  }

  void close() {
    std::error_code ignored;
    acceptor_.close(ignored);
  }

 private:
  void hand_over(Socket socket) {
    std::error_code error;
    const Endpoint local = as_endpoint(socket.local_endpoint(error));
    const Endpoint remote = as_endpoint(socket.remote_endpoint(error));
    if (error) return;  // It has gone already.
    socket.set_option(tcp::no_delay(true), error);
    socket.set_option(Socket::keep_alive(true), error);

    const std::size_t loop = loops_.least_busy();
    Socket moved(loops_.executor(loop));
    const tcp protocol = acceptor_.local_endpoint(error).protocol();
    const int descriptor = socket.release(error);
    if (!error) moved.assign(protocol, descriptor, error);
    if (error) {
      ::close(descriptor);
      return;
    }
    std::unique_ptr<Transport> transport =
        tls_ ? tls_->wrap({std::move(moved), describe(remote)}, log_)
             : std::make_unique<TcpTransport>(std::move(moved));
    on_accept_({loops_.share(loop, std::move(transport)), local, remote});
  }

  Loops& loops_;
  Acceptor acceptor_;
  TimerTrigger retry_;
  const Tls* tls_;
  Log& log_;
  Network::OnAccept on_accept_;
};

// NOLINTEND(bugprone-unused-return-value)

struct LaneThreads {
  explicit LaneThreads(std::size_t count) : context(static_cast<int>(count)) {
    while (threads.size() < count) threads.emplace_back([this] { context.run(); });
  }
  ~LaneThreads() { running.reset(); }

  asio::io_context context;
  WorkGuard running{context.get_executor()};
  std::vector<std::jthread> threads;
};

class AsioNetwork final : public Network {
 public:
  AsioNetwork(Log& log, std::size_t loop_count) : log_(log), loops_(loop_count) {
    for (std::size_t number = 0; number < kEagerLaneCount; ++number) {
      // Replays also wait for the device, so they get more threads than there are CPUs.
      const auto lane = static_cast<Lane>(number);
      const std::size_t threads = lane == Lane::kTails ? loop_count : 1;
      lanes_.emplace_back(lane == Lane::kReplays || lane == Lane::kArchive ? loop_count + 2
                                                                           : threads);
    }
  }

  void post(Task task) override { asio::post(loops_.nearest(), loops_.locked(std::move(task))); }

  std::shared_ptr<void> keep_running() override {
    return std::make_shared<WorkGuard>(loops_.first());
  }

  std::unique_ptr<Trigger> timer(std::chrono::milliseconds delay) override {
    return std::make_unique<TimerTrigger>(loops_, delay);
  }

  Result<std::unique_ptr<Trigger>> watch(int descriptor) override {
    std::error_code error;
    auto trigger = std::make_unique<DescriptorTrigger>(loops_, descriptor, error);
    if (!error) return trigger;
    return std::unexpected(Error{ErrorCode::kNoResources,
                                 "cannot watch a descriptor: " + error.message(), error.value()});
  }

  cli::Outcome<std::uint16_t> listen(const Endpoint& endpoint, const Tls* tls,
                                     OnAccept on_accept) override {
    Listener& listener = listeners_.emplace_back(loops_, tls, log_, std::move(on_accept));
    std::error_code error;
    const std::uint16_t port = listener.open(endpoint, error);
    if (error) {
      listeners_.pop_back();
      return cli::fail("cannot listen on {}: {}; choose another address or port",
                       describe(endpoint), error.message());
    }
    listener.accept();
    return port;
  }

  void stop_listening() override {
    for (Listener& listener : listeners_) listener.close();
  }

  std::unique_ptr<Trigger> catch_signal(int number) override {
    return std::make_unique<SignalTrigger>(loops_, signals_.emplace_back(loops_.first(), number));
  }

  void run() override { loops_.run(); }

 private:
  void run_on(Lane lane, Task task) override {
    while (lanes_.size() <= static_cast<std::size_t>(lane)) lanes_.emplace_back(1);
    asio::post(lanes_.at(std::to_underlying(lane)).context, std::move(task));
  }

  Log& log_;
  Loops loops_;
  std::list<Signals> signals_;
  std::list<Listener> listeners_;
  std::deque<LaneThreads> lanes_;
};

}  // namespace

std::unique_ptr<Network> Network::make(Log& log, std::size_t loop_count) {
  return std::make_unique<AsioNetwork>(log, loop_count);
}

std::optional<bool> Network::is_loopback(const std::string& host) {
  std::error_code error;
  const asio::ip::address address = asio::ip::make_address(host, error);
  return error ? std::nullopt : std::optional(address.is_loopback());
}

bool Network::is_wildcard(const std::string& host) {
  std::error_code error;
  const asio::ip::address address = asio::ip::make_address(host, error);
  return !error && address.is_unspecified();
}

}  // namespace sluice::server
