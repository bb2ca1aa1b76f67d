#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/simulation/simulated_cluster.h"

namespace sluice::test {

// The publishers and readers of one partition, and all that they have been told. Whatever breaks a
// promise is thrown as a std::runtime_error, by one of the calls that check.
class ClusterClients {
 public:
  ClusterClients(SimulatedCluster& world, std::uint32_t partition, StreamConfig config)
      : world_(world), partition_(partition), config_(std::move(config)) {}

  // To any replica, whether it leads or only believes so. The named publisher first sends again
  // what it has had no confirm for, and adds more if `has_news`.
  void publish(SimulatedNode& machine, const Stream& stream, bool has_news);
  void disconnect(const SimulatedNode& machine) { connections_.erase(machine.name()); }
  bool has_unconfirmed_ids() const { return confirmed_id_ < last_id_; }
  std::uint64_t confirmed_records() const { return confirmed_records_; }

  // A recovery has given up whatever followed. The named publisher starts again from its first id.
  void forget_from(std::uint64_t offset);

  // Checks. A disk that fails, or has been damaged, may end the read.
  void read_some(const Stream& stream);
  // Checks a replica that should have everything. False if it is still behind, or damaged.
  bool read_all(const Stream& stream);
  void check_callbacks() const;

 private:
  struct Connection {
    std::optional<Producer> named;
    std::optional<Producer> unnamed;
    int named_in_flight = 0;
    bool has_failed = false;
    std::uint64_t sent_id = 0;
  };

  void publish_named(Connection& connection, const Stream& stream, bool has_news);
  void publish_unnamed(Connection& connection, const Stream& stream);
  void add(Batch& batch, const std::string& name, std::optional<std::uint64_t> id) const;
  void take_receipt(const Receipt& receipt, const std::vector<std::string>& names);
  void note(std::uint64_t offset, const std::string& name);
  // Empty if the read failed.
  std::optional<std::map<std::uint64_t, std::string>> read(const Stream& stream, From from);
  void check_ids(const std::map<std::uint64_t, std::string>& records, bool is_complete) const;
  [[noreturn]] void fail(const std::string& what) const;

  SimulatedCluster& world_;
  const std::uint32_t partition_;
  const StreamConfig config_;
  std::map<std::string, Connection> connections_;

  std::uint64_t last_id_ = 0;
  std::uint64_t confirmed_id_ = 0;
  std::uint64_t unnamed_count_ = 0;
  std::uint64_t confirmed_records_ = 0;
  // The name of the record at each offset that was confirmed or read.
  std::map<std::uint64_t, std::string> known_;
  std::string broken_promise_;  // Noticed in a callback, which may not throw.
};

}  // namespace sluice::test
