#pragma once

#include <memory>
#include <string>

#include "common/outcome.h"
#include "serve/event_loop.h"

struct ssl_ctx_st;

namespace sluice::serve {

// The server's side of TLS 1.2 and later.
class Tls {
 public:
  // Both are PEM files.
  static cli::Outcome<Tls> load(const std::string& certificate_file, const std::string& key_file);

  // The handshake happens in the first read. `on_failure` is told why a connection's TLS failed.
  std::unique_ptr<Transport> wrap(EventLoop& loop, std::unique_ptr<Transport> plain,
                                  std::function<void(const std::string&)> on_failure) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace sluice::serve
