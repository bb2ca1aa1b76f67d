// The addresses and sockets of peers.
#pragma once

#include <asio/ip/tcp.hpp>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>

#include "engine/cluster/net/text.h"
#include "io/support/try.h"

namespace sluice::cluster {

using Tcp = asio::ip::tcp;

struct HostAndPort {
  std::string host;
  std::string port;
};

inline std::string needs_tls(std::string_view address) {
  return one_line(address) +
         " is not on loopback, so the nodes need TLS; give each a certificate, " +
         "its key and their authority";
}

inline Result<HostAndPort> parse_peer_address(std::string_view address, bool has_tls) {
  const std::size_t colon = address.rfind(':');
  std::string_view host = address.substr(0, colon);
  const std::string_view port = colon == std::string_view::npos ? "" : address.substr(colon + 1);
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  std::uint16_t number = 0;
  const char* const end = std::from_chars(port.begin(), port.end(), number).ptr;
  if (number == 0 || end != port.end() || host.empty() || host.contains(':') != has_brackets ||
      one_line(address) != address) {
    return net_error(ErrorCode::kInvalidArgument,
                     "the peer address '" + one_line(address) +
                         "' is not HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535");
  }
  if (!has_tls && !is_loopback_host(host)) {
    return net_error(ErrorCode::kInvalidArgument, needs_tls(address));
  }
  return HostAndPort{std::string(host), std::string(port)};
}

// Asio's own would be inherited by a child of the host, which would keep the connection open.
inline int open_peer_socket(const Tcp::endpoint& endpoint) {
  return ::socket(endpoint.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

// Gives Asio the result of a call that makes a socket.
inline std::error_code adopt_socket(auto& socket, const Tcp::endpoint& endpoint, int descriptor) {
  if (descriptor < 0) return {errno, std::generic_category()};
  std::error_code error;
  error = socket.assign(endpoint.protocol(), descriptor, error);
  if (error) ::close(descriptor);
  return error;
}

inline void close_socket(auto& socket) {
  std::error_code ignored;
  std::ignore = socket.close(ignored);
}

inline Result<> listen_for_peers(Tcp::acceptor& acceptor, const std::string& address,
                                 bool has_tls) {
  const HostAndPort parts = SLUICE_TRY(parse_peer_address(address, has_tls));
  std::error_code error;
  const auto found = Tcp::resolver(acceptor.get_executor())
                         .resolve(parts.host, parts.port, Tcp::resolver::numeric_service, error);
  const Tcp::endpoint endpoint = error ? Tcp::endpoint() : found.begin()->endpoint();
  if (!error && !has_tls && !endpoint.address().is_loopback()) {
    return net_error(ErrorCode::kInvalidArgument, needs_tls(address));
  }
  if (!error) error = adopt_socket(acceptor, endpoint, open_peer_socket(endpoint));
  if (!error) error = acceptor.set_option(Tcp::acceptor::reuse_address(true), error);
  if (!error) error = acceptor.bind(endpoint, error);
  if (!error) error = acceptor.listen(Tcp::acceptor::max_listen_connections, error);
  if (!error) return {};
  return net_error(
      error.value() == EADDRINUSE ? ErrorCode::kInUse : ErrorCode::kInvalidArgument,
      "cannot listen for peers on " + address + ": " + error.message() + "; give another address");
}

}  // namespace sluice::cluster
