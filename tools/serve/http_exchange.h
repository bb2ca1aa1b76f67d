#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "serve/connection.h"

namespace sluice::serve {

// Answers one HTTP request for /metrics or /health, and closes.
class HttpExchange final : public Connection {
 public:
  using MakePage = std::function<void(std::move_only_function<void(std::string)>)>;

  HttpExchange(EventLoop& loop, std::unique_ptr<Transport> transport, MakePage make_metrics)
      : Connection(loop, std::move(transport)), make_metrics_(std::move(make_metrics)) {}

  void drain() override { abort(); }

 private:
  static constexpr std::chrono::seconds kRequestTime{10};

  std::size_t on_input(std::string_view bytes) override;
  bool wants_input() const override { return !has_request_; }
  void on_tick(Clock::time_point now) override;
  void respond(std::string_view status, std::string_view body);

  MakePage make_metrics_;
  const Clock::time_point deadline_ = Clock::now() + kRequestTime;
  bool has_request_ = false;
  bool wants_body_ = true;
};

}  // namespace sluice::serve
