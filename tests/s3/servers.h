// A real S3 server on loopback, and a proxy that slows it. Their constructors throw on failure.
// Each ends with the thread that started it, if not before.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/support/descriptor.h"
#include "sluice/s3.h"

// For a test's body or its SetUp.
#define SLUICE_SKIP_WITHOUT_MINIO()           \
  if (!::sluice::test::Minio::is_installed()) \
  GTEST_SKIP() << "There is no build/minio: run tests/s3/get-minio"

namespace sluice::test {

using Exports = std::map<std::string, std::string>;

// A script of tests/s3 that prints `export` lines once it is ready. It is killed with this object.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::vector<std::string> command);
  ScriptedServer(const ScriptedServer&) = delete;
  ScriptedServer& operator=(const ScriptedServer&) = delete;
  ~ScriptedServer() { kill(); }

  // What to put in the environment of a program that is to use this server.
  const Exports& variables() const { return variables_; }
  const std::string& endpoint() const { return variables_.at("AWS_ENDPOINT_URL"); }
  std::uint16_t port() const;
  void kill();

 private:
  pid_t process_ = -1;
  Exports variables_;
};

class Minio : public ScriptedServer {
 public:
  static bool is_installed();
  // Of a place in the server's one bucket.
  static std::string url(std::string_view prefix) { return "s3://sluice/" + std::string(prefix); }

  // Given the directory and the port of one that was killed, it takes that one's place.
  explicit Minio(const std::filesystem::path& directory, std::uint16_t same_port = 0);

  s3::Options options() const;
};

class DelayingProxy : public ScriptedServer {
 public:
  DelayingProxy(const std::string& upstream, std::chrono::milliseconds delay);

  std::uint64_t requests() const;
};

io::Descriptor connect_to_loopback(std::uint16_t port);

}  // namespace sluice::test
