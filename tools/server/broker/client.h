#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/broker/broker.h"
#include "server/broker/census.h"
#include "server/net/connection.h"

namespace sluice::server {

// A client's connection as the server sees it, whatever protocol it speaks.
class Client : public Connection {
 public:
  // `peer` is its address.
  Client(Broker& broker, std::unique_ptr<Transport> transport, std::string peer)
      : Connection(broker.loop, broker.large_inputs, std::move(transport)),
        broker_(broker),
        peer_(std::move(peer)) {
    ++broker_.clients;
  }
  ~Client() override { --broker_.clients; }

  // Closes the connection if its user has been deleted, or has a new password.
  void review_login(const Logins& valid) {
    if (!is_open() || !login_ || valid.contains(*login_)) return;
    warn("closed: its user has been deleted, or has a new password");
    finish();
  }

  // Drops the publishers and subscriptions that it has there, and tells the client.
  virtual void evict_from(const ServedStream& stream) = 0;
  // The same, if it has any there that need this role.
  virtual void evict_from(const ServedPartition& partition, Role lost) = 0;
  // Adds its publishers and subscriptions.
  virtual void count_in(Census& census) const = 0;

 protected:
  Broker& broker() const { return broker_; }
  const std::string& peer() const { return peer_; }
  void warn(std::string_view message) { broker_.log.warn(peer_ + ": " + std::string(message)); }
  const std::optional<Login>& login() const { return login_; }
  void set_login(Login login) { login_ = std::move(login); }

 private:
  Broker& broker_;
  const std::string peer_;
  std::optional<Login> login_;
};

}  // namespace sluice::server
