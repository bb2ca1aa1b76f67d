// What the command refuses about clusters, for which no etcd is needed.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "sluice/replica.h"
#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using testing::HasSubstr;

class ClusterCommands : public StreamCommands {
 protected:
  // The port is held and not listened on, so connections to it are refused.
  void SetUp() override {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    ASSERT_EQ(::bind(held_port_.number(), generic, size), 0);
    ASSERT_EQ(::getsockname(held_port_.number(), generic, &size), 0);
    dead_address = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    etcd = " --cluster test --etcd http://" + dead_address;
  }

  static std::vector<std::string> words_of(const std::string& line) {
    std::istringstream text(line);
    return {std::istream_iterator<std::string>(text), {}};
  }

  static void expect_refusal(const std::string& line, int status, const std::string& reason) {
    const Finished run = run_sluice(words_of(line));
    EXPECT_EQ(run.status, status) << line;
    EXPECT_THAT(run.err, HasSubstr(reason)) << line;
  }

  static void make_replica(const std::string& directory) {
    const Engine engine = Engine::start({}).value();
    ASSERT_TRUE(create_replicated(engine, directory, {}, 7).value().close());
  }

  std::string dead_address;
  std::string etcd;

 private:
  io::Descriptor held_port_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

TEST_F(ClusterCommands, ServeRefusesFlagsThatCannotMakeANode) {
  const std::string serve = "serve " + scratch.path("served") + " --port 0";
  const std::string node = serve + etcd + " --node a --peer-address " + dead_address;
  expect_refusal(serve + " --node a", 2, "--node requires --cluster");
  expect_refusal(serve + " --replicate orders", 2, "--replicate requires --cluster");
  expect_refusal(serve + etcd + " --node a", 2, "--cluster requires --peer-address");
  expect_refusal(node + " --peer-cert cert --peer-key key", 2, "requires --peer-ca");
  expect_refusal(node + " --etcd-user root", 2, "requires --etcd-password-file");
  expect_refusal(node + " --advertised-host 0.0.0.0", 2, "cannot send clients to 0.0.0.0");
  expect_refusal(serve + etcd + " --node a --peer-address [::]:0", 2, "use --peer-bind");
  expect_refusal(serve + etcd + " --node a/b --peer-address " + dead_address, 2, "name a node");
  expect_refusal(node + " --users users", 2, "get around --users through the peer port");
  expect_refusal(node + " --replicate orders", 1, "cannot replicate 'orders'");
  expect_refusal(node + " --etcd-user root --etcd-password-file " + scratch.write("empty", "\n"), 1,
                 "must be the password");
}

TEST_F(ClusterCommands, EachActionTakesOnlyItsOwnArgumentsAndFlags) {
  expect_refusal("cluster status", 2, "--cluster is required");
  expect_refusal("cluster explode" + etcd, 2, "'explode' is not an action");
  expect_refusal("cluster status orders" + etcd, 2, "call it as: sluice cluster status");
  expect_refusal("cluster move orders" + etcd, 2, "move PARTITION --to NODE");
  expect_refusal("cluster drain" + etcd, 2, "drain NODE");
  expect_refusal("cluster replicas orders" + etcd, 2, "replicas STREAM N");
  expect_refusal("cluster replicas orders 8" + etcd, 2, "from 1 to 7");
  expect_refusal("cluster drain a --yes" + etcd, 2, "--yes does not go with drain");
  expect_refusal("cluster alter orders --partitions 2" + etcd, 2, "does not go with alter");
  expect_refusal("cluster alter orders" + etcd, 2, "nothing to change");
}

TEST_F(ClusterCommands, AReplicaCanBeReadButNotChanged) {
  make_replica(stream);
  for (const char* change : {"append", "trim --before 0", "truncate --from 0",
                             "erase --key k --yes", "alter --max-age 1d", "delete",
                             "consumer audit --reset first", "consumer audit --delete"}) {
    EXPECT_THAT(call(words_of(change), "{}\n", 1).err, HasSubstr("cluster")) << change;
  }
  for (const char* look : {"read", "info", "verify"}) call({look});
  call({"backup", scratch.path("backup")});
}

TEST_F(ClusterCommands, ListPassesOverTheClustersOwnStream) {
  std::filesystem::create_directory(scratch.path("node"));
  make_replica(scratch.path("node/.offsets"));
  make_replica(scratch.path("node/orders"));
  EXPECT_THAT(run_sluice({"list", scratch.path("node"), "--json"}).out,
              testing::MatchesRegex(R"(\[\{"name":"orders"[^{]*)"));
}

TEST_F(ClusterCommands, AServerOnItsOwnLeavesAReplicaAlone) {
  make_replica(stream);
  Terminal terminal;
  Process server({"serve", scratch.path(""), "--port", "0"}, {.terminal_path = terminal.path()});
  EXPECT_THAT(terminal.await("serving 0 streams"), HasSubstr("it is a replica"));
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().status, 0);
}

}  // namespace
}  // namespace sluice::cli::test
