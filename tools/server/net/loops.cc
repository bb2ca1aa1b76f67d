#include "server/net/loops.h"

#include <pthread.h>

#include <algorithm>
#include <asio/post.hpp>
#include <thread>
#include <vector>

namespace sluice::server {

// Each call is passed to the socket's own thread, which makes it without the lock.
class Loops::SharedTransport final : public Transport {
 public:
  SharedTransport(Loops& loops, Loop& loop, std::unique_ptr<Transport> transport)
      : loops_(loops), loop_(loop), transport_(std::move(transport)) {
    ++loop_.sockets;
  }
  ~SharedTransport() override {
    --loop_.sockets;
    // A TLS shutdown may still be using its socket there.
    asio::post(loop_.context, [last = std::move(transport_)] {});
  }

  void read_some(std::span<char> into, Done done) override {
    pass([into, done = loops_.locked(std::move(done))](Transport& transport) mutable {
      transport.read_some(into, std::move(done));
    });
  }
  void write_some(std::string_view bytes, Done done) override {
    pass([bytes, done = loops_.locked(std::move(done))](Transport& transport) mutable {
      transport.write_some(bytes, std::move(done));
    });
  }
  void end_sending() override {
    pass([](Transport& transport) { transport.end_sending(); });
  }
  void close() override {
    pass([](Transport& transport) { transport.close(); });
  }

 private:
  void pass(std::move_only_function<void(Transport&)> call) {
    asio::post(loop_.context, [transport = transport_, running = WorkGuard(loops_.first()),
                               call = std::move(call)]() mutable { call(*transport); });
  }

  Loops& loops_;
  Loop& loop_;
  std::shared_ptr<Transport> transport_;
};

Loops::Loops(std::size_t count) : loops_(count) {}

Executor Loops::nearest() {
  for (Loop& loop : loops_) {
    if (loop.context.get_executor().running_in_this_thread()) return loop.context.get_executor();
  }
  return first();
}

std::size_t Loops::least_busy() const {
  return std::ranges::min_element(loops_, {}, &Loop::sockets) - loops_.begin();
}

std::unique_ptr<Transport> Loops::share(std::size_t number, std::unique_ptr<Transport> transport) {
  return std::make_unique<SharedTransport>(*this, loops_[number], std::move(transport));
}

void Loops::run() {
  std::vector<std::jthread> threads;
  std::vector<WorkGuard> running;  // Ends before the threads are joined.
  for (std::size_t number = 1; number < loops_.size(); ++number) {
    running.emplace_back(executor(number));
    threads.emplace_back([&context = loops_[number].context] {
      ::pthread_setname_np(::pthread_self(), "sluice-loop");
      context.run();
    });
  }
  loops_.front().context.run();
}

}  // namespace sluice::server
