// Nodes of one cluster in this process, on a real etcd. Failures are thrown.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sluice/cluster.h"
#include "tests/cluster/etcd_server.h"
#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {

using Names = std::vector<std::string>;

class Nodes {
 public:
  explicit Nodes(const Names& names = {"a", "b", "c"});

  ClusterOptions options(const std::string& node);
  std::filesystem::path directory(const std::string& node) const { return scratch_ / node; }
  const Engine& engine() const { return engine_; }
  const ClusterAdmin& admin() const { return admin_; }
  EtcdServer& etcd() { return etcd_; }

  const Cluster& operator[](const std::string& node) const { return running_.at(node); }
  void start(const std::string& node) { start(options(node)); }
  // It returns once the running nodes are in touch with each other.
  void start(const ClusterOptions& options);
  void stop(const std::string& node);

  // Returns it once every running node has a leader for it, and sees this of it.
  ClusterPartition await(const std::string& stream,
                         const std::function<bool(const ClusterPartition&)>& condition = {},
                         std::uint32_t partition = 0) const;
  void await_members(const std::string& stream, const Names& members) const;
  // Until these are the members, and each is whole and in touch. It also finds the offsets' stream.
  ClusterStatus::Partition await_whole(const std::string& stream, const Names& members) const;
  void await_bodies(const std::string& node, const std::string& stream, const Names& bodies) const;

  Stream stream_on(const std::string& node, const std::string& stream) const;
  // Where its first partition is led.
  Stream led(const std::string& stream) const { return stream_on(await(stream).leader, stream); }

  Result<> store(const std::string& node, const std::string& stream, const std::string& consumer,
                 std::uint64_t offset, std::uint32_t partition = 0) const;
  std::optional<std::uint64_t> query(const std::string& node, const std::string& stream,
                                     const std::string& consumer) const;

 private:
  std::shared_ptr<const ClusterStream> view_on(const std::string& node,
                                               const std::string& stream) const;

  EtcdServer etcd_;
  Scratch scratch_;
  Engine engine_ = ok(Engine::start());
  ClusterAdmin admin_ = ok(ClusterAdmin::connect(etcd_.options()));
  std::map<std::string, ReservedPort> ports_;
  std::map<std::string, Cluster> running_;
};

}  // namespace sluice::test
