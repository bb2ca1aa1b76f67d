#pragma once

#include <memory>
#include <string>
#include <utility>

#include "common/outcome.h"
#include "server/net/event_loop.h"
#include "server/net/log.h"

namespace asio::ssl {
class context;  // NOLINT(readability-identifier-naming): Asio's name.
}

namespace sluice::server {

struct PeerSocket;

// The server's side of TLS 1.2 and later.
class Tls {
 public:
  // Both are PEM files.
  Tls(std::string certificate_file, std::string key_file)
      : certificate_file_(std::move(certificate_file)), key_file_(std::move(key_file)) {}

  // Reads the files, for the connections that come later. A failure leaves things as they were.
  [[nodiscard]] cli::Outcome<> load();

  // After a load. The handshake happens in the first read, and `log` is told why one fails.
  std::unique_ptr<Transport> wrap(PeerSocket accepted, Log& log) const;

 private:
  std::string certificate_file_;
  std::string key_file_;
  std::shared_ptr<asio::ssl::context> context_;
};

}  // namespace sluice::server
