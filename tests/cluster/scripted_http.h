#pragma once

#include <sys/socket.h>

#include <array>
#include <atomic>
#include <list>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/cluster/etcd_server.h"

namespace sluice::test {

// Stands in for an etcd that misbehaves. It answers each request with the next bytes of its script,
// and after those with silence.
class ScriptedHttp {
 public:
  static constexpr std::string_view kHangUp = "hang up";

  static std::string reply(int status, const std::string& body) {
    return "HTTP/1.1 " + std::to_string(status) +
           " X\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
  }

  explicit ScriptedHttp(std::vector<std::string> script) : script_(std::move(script)) {
    ::listen(port_.socket(), SOMAXCONN);
    acceptor_ = std::jthread([this] { accept_all(); });
  }
  ScriptedHttp(const ScriptedHttp&) = delete;
  ScriptedHttp& operator=(const ScriptedHttp&) = delete;
  // Its clients must be gone.
  ~ScriptedHttp() { ::shutdown(port_.socket(), SHUT_RDWR); }

  std::string url() const { return "http://" + port_.address(); }
  int requests() const { return requests_; }
  int connections_with_requests() const { return connections_; }

 private:
  void accept_all() {
    std::list<std::jthread> servers;
    for (int socket = 0;
         (socket = ::accept4(port_.socket(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      servers.emplace_back([this, socket] { serve(io::Descriptor(socket)); });
    }
  }

  void serve(const io::Descriptor& socket) {
    std::array<char, 4096> piece{};
    for (bool is_first = true;;) {
      const ssize_t count = ::recv(socket.number(), piece.data(), piece.size(), 0);
      if (count <= 0) return;
      if (piece[count - 1] != '}') continue;  // The requests of these tests come in one or two.
      if (std::exchange(is_first, false)) ++connections_;
      const auto number = static_cast<std::size_t>(requests_++);
      if (number >= script_.size()) continue;
      if (script_[number] == kHangUp) return;
      ::send(socket.number(), script_[number].data(), script_[number].size(), MSG_NOSIGNAL);
    }
  }

  std::vector<std::string> script_;
  ReservedPort port_;
  std::atomic<int> requests_ = 0;
  std::atomic<int> connections_ = 0;
  std::jthread acceptor_;
};

}  // namespace sluice::test
