// A real etcd on loopback, and what tests of a cluster need beside it. Failures are thrown.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/support/descriptor.h"
#include "sluice/cluster.h"
#include "tests/support/scratch.h"

namespace sluice::test {

// A free port that no other test is given. A server can listen on it with SO_REUSEADDR, also again
// after a restart. While none does, connections are refused.
class ReservedPort {
 public:
  ReservedPort();

  int socket() const { return socket_.number(); }
  std::uint16_t number() const { return number_; }
  std::string address() const { return "127.0.0.1:" + std::to_string(number_); }

 private:
  io::Descriptor socket_;
  std::uint16_t number_ = 0;
};

class CertificateAuthority {
 public:
  CertificateAuthority();

  // `subject` is such as "/CN=a", and `other_names` such as "DNS:a".
  TlsFiles issue(const std::string& subject, const std::string& other_names = "IP:127.0.0.1");

 private:
  Scratch directory_;
  int issued_ = 0;
};

// One member. It is killed with this object, or with the thread that started it.
class EtcdServer {
 public:
  // With `tls` it asks clients for a certificate from that authority.
  explicit EtcdServer(TlsFiles tls = {});
  EtcdServer(const EtcdServer&) = delete;
  EtcdServer& operator=(const EtcdServer&) = delete;
  ~EtcdServer() { kill(); }

  std::string url() const;
  EtcdOptions options(std::string cluster = "test") const { return {std::move(cluster), {url()}}; }

  void kill();
  void
  start();  // After a kill, on the same port and with the same data. It waits until etcd serves.
  void wipe();  // After a kill.
  void signal(int number) const;

  // To the JSON gateway, such as to "/v3/kv/compaction". Returns the reply.
  std::string post(const std::string& path, const std::string& body,
                   const std::string& token = "") const;

 private:
  TlsFiles tls_;
  Scratch directory_;
  ReservedPort client_port_;
  ReservedPort peer_port_;
  pid_t process_ = -1;
};

}  // namespace sluice::test
