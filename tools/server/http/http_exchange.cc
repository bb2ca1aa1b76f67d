// The only file that includes Boost.Beast, which parses and writes the HTTP.
#include "server/http/http_exchange.h"

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

namespace sluice::server {
namespace {

namespace http = boost::beast::http;

constexpr std::uint32_t kMaxHttpRequestBytes = std::uint32_t{16} << 10;
constexpr std::chrono::seconds kHttpRequestTime{10};

class HttpExchange final : public Connection {
 public:
  HttpExchange(EventLoop& loop, MemoryBudget& memory, std::unique_ptr<Transport> transport,
               MakeMetricsPage make_metrics)
      : Connection(loop, memory, std::move(transport)), make_metrics_(std::move(make_metrics)) {
    parser_.header_limit(kMaxHttpRequestBytes);
  }

  void drain() override { abort(); }

 private:
  std::size_t on_input(std::string_view bytes) override {
    if (parser_.is_header_done() || bytes.empty()) return bytes.size();
    boost::beast::error_code error;
    const std::size_t used = parser_.put(boost::asio::buffer(bytes.data(), bytes.size()), error);
    if (error == http::error::header_limit) {
      respond(http::status::request_header_fields_too_large, "");
    } else if (error && error != http::error::need_more) {
      respond(http::status::bad_request, error.message() + '\n');
    } else if (parser_.is_header_done()) {
      route();
    }
    return used;
  }

  bool wants_input() const override { return !parser_.is_header_done(); }

  void on_tick(Clock::time_point now) override {
    if (wants_input() && now >= deadline_) abort();
  }

  void route() {
    const auto& request = parser_.get();
    const auto path = request.target().substr(0, request.target().find('?'));
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      respond(http::status::not_implemented, "only GET and HEAD\n");
    } else if (path == "/health") {
      respond(http::status::ok, "ok\n");
    } else if (path == "/metrics") {
      make_metrics_([this, alive = shared_from_this()](std::string page) {
        if (is_open()) respond(http::status::ok, std::move(page));
      });
    } else {
      respond(http::status::not_found, "there are /metrics and /health\n");
    }
  }

  void respond(http::status status, std::string body) {
    constexpr unsigned kVersion = 11;
    http::response<http::string_body> response(status, kVersion, std::move(body));
    response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    response.set("X-Content-Type-Options", "nosniff");
    response.keep_alive(false);
    response.prepare_payload();
    std::ostringstream head;
    head << response.base();
    output() += head.view();
    if (parser_.get().method() != http::verb::head) output() += response.body();
    finish();
  }

  MakeMetricsPage make_metrics_;
  const Clock::time_point deadline_ = Clock::now() + kHttpRequestTime;
  http::request_parser<http::empty_body> parser_;
};

}  // namespace

std::shared_ptr<Connection> make_http_exchange(EventLoop& loop, MemoryBudget& memory,
                                               std::unique_ptr<Transport> transport,
                                               MakeMetricsPage make_metrics) {
  return std::make_shared<HttpExchange>(loop, memory, std::move(transport),
                                        std::move(make_metrics));
}

}  // namespace sluice::server
