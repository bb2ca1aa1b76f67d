#include "tests/s3/mock.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>
#include <sstream>
#include <stdexcept>

#include "engine/s3/text.h"

namespace sluice::test {
namespace {

void send_text(int socket, std::string_view text) {
  ::send(socket, text.data(), text.size(), MSG_NOSIGNAL);
}

std::optional<Heard> hear(int socket) {
  std::string head;
  while (!head.ends_with("\r\n\r\n")) {
    char byte = 0;
    if (::recv(socket, &byte, 1, 0) != 1) return std::nullopt;
    head += byte;
  }
  Heard request;
  std::istringstream lines(head);
  std::getline(lines, request.line);
  request.line.erase(request.line.rfind(' '));
  for (std::string line; std::getline(lines, line) && line != "\r";) {
    const std::size_t colon = line.find(':');
    request.headers[s3::lower_cased(line.substr(0, colon))] = s3::trimmed(line.substr(colon + 1));
  }
  if (request.headers.contains("expect")) send_text(socket, "HTTP/1.1 100 Continue\r\n\r\n");
  if (request.headers.contains("content-length")) {
    request.body.resize(std::stoul(request.headers["content-length"]));
  }
  std::string& body = request.body;
  if (!body.empty() && ::recv(socket, body.data(), body.size(), MSG_WAITALL) != std::ssize(body)) {
    return std::nullopt;
  }
  return request;
}

// Binds to `port`, or to a free one if that is 0, and returns which.
std::uint16_t bind_to_loopback(const io::Descriptor& socket, std::uint16_t port) {
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  auto* const general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size_bytes = sizeof(address);
  const int on = 1;
  ::setsockopt(socket.number(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (::bind(socket.number(), general, size_bytes) != 0) throw std::runtime_error("cannot bind");
  ::getsockname(socket.number(), general, &size_bytes);
  return ntohs(address.sin_port);
}

}  // namespace

Scripted http(int status, const std::string& body, const std::string& headers) {
  return {"HTTP/1.1 " + std::to_string(status) + " Status\r\nContent-Length: " +
          std::to_string(body.size()) + "\r\n" + headers + "\r\n" + body};
}

Scripted s3_error(int status, const std::string& code, const std::string& more_xml,
                  const std::string& headers) {
  return http(status,
              "<?xml version='1.0'?>\n<Error><Code>" + code + "</Code>" + more_xml + "</Error>",
              headers);
}

Scripted stored(const std::string& etag) { return http(200, "", "ETag: \"" + etag + "\"\r\n"); }

Scripted partial(const std::string& range, const std::string& body) {
  return http(206, body, "Content-Range: bytes " + range + "\r\n");
}

Mock::Mock(const std::vector<Scripted>& replies)
    : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)),
      replies_(replies.begin(), replies.end()) {
  // Only a port that was asked for by its number stays bound after a shutdown.
  const io::Descriptor finder(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  port_ = bind_to_loopback(listener_, bind_to_loopback(finder, 0));
  if (::listen(listener_.number(), 64) != 0) throw std::runtime_error("cannot listen");
  acceptor_ = std::jthread([this] { accept_all(); });
}

Mock::~Mock() {
  stop_listening();
  for (const io::Descriptor& socket : sockets_) ::shutdown(socket.number(), SHUT_RDWR);
}

void Mock::stop_listening() {
  ::shutdown(listener_.number(), SHUT_RDWR);
  if (acceptor_.joinable()) acceptor_.join();
}

void Mock::script(const std::vector<Scripted>& replies) {
  const std::lock_guard lock(mutex_);
  replies_.assign(replies.begin(), replies.end());
  heard_.clear();
}

s3::Options Mock::options() const {
  return {.endpoint = endpoint(),
          .credentials = {"MOCKACCESSKEY0123456", "mock/secret+key/0123456789abcdefghijklmn"},
          .first_backoff = std::chrono::milliseconds(2)};
}

std::vector<Heard> Mock::heard() const {
  const std::lock_guard lock(mutex_);
  return heard_;
}

std::vector<std::string> Mock::lines() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  all.reserve(heard_.size());
  for (const Heard& request : heard_) all.push_back(request.line);
  return all;
}

std::size_t Mock::connections() const {
  const std::lock_guard lock(mutex_);
  return sockets_.size();
}

void Mock::accept_all() {
  for (int socket = 0;
       (socket = ::accept4(listener_.number(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    const std::lock_guard lock(mutex_);
    sockets_.emplace_back(socket);
    servers_.emplace_back([this, socket] { serve(socket); });
  }
}

void Mock::serve(int socket) {
  while (std::optional<Heard> request = hear(socket)) {
    const Scripted reply = reply_to(std::move(*request));
    send_text(socket, reply.bytes);
    if (reply.hangs_up) break;
  }
  ::shutdown(socket, SHUT_RDWR);
}

Scripted Mock::reply_to(Heard request) {
  const std::lock_guard lock(mutex_);
  heard_.push_back(std::move(request));
  Scripted reply = replies_.front();
  if (replies_.size() > 1) replies_.pop_front();
  return reply;
}

}  // namespace sluice::test
