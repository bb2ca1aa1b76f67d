#include "serve/http_exchange.h"

#include <fmt/core.h>

namespace sluice::serve {
namespace {

constexpr std::size_t kMaxHttpRequestBytes = std::size_t{16} << 10;

}  // namespace

std::size_t HttpExchange::on_input(std::string_view bytes) {
  if (has_request_) return bytes.size();
  if (!bytes.contains("\r\n\r\n") && !bytes.contains("\n\n")) {
    if (bytes.size() >= kMaxHttpRequestBytes) respond("431 Request Header Fields Too Large", "");
    return 0;
  }
  has_request_ = true;
  wants_body_ = !bytes.starts_with("HEAD ");
  const std::string_view target = bytes.substr(bytes.find(' ') + 1);
  const std::string_view path = target.substr(0, target.find_first_of(" ?\r\n"));
  if (wants_body_ && !bytes.starts_with("GET ")) {
    respond("501 Not Implemented", "only GET and HEAD\n");
  } else if (path == "/health") {
    respond("200 OK", "ok\n");
  } else if (path == "/metrics") {
    make_metrics_([this, alive = shared_from_this()](const std::string& page) {
      if (is_open()) respond("200 OK", page);
    });
  } else {
    respond("404 Not Found", "there are /metrics and /health\n");
  }
  return bytes.size();
}

void HttpExchange::on_tick(Clock::time_point now) {
  if (!has_request_ && now >= deadline_) abort();
}

void HttpExchange::respond(std::string_view status, std::string_view body) {
  output() += fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "X-Content-Type-Options: nosniff\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
      status, body.size());
  if (wants_body_) output() += body;
  finish();
}

}  // namespace sluice::serve
