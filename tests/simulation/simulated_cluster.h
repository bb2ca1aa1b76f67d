#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "engine/cluster/protocol/node.h"
#include "tests/simulation/simulated_etcd.h"
#include "tests/simulation/simulated_runtime.h"
#include "tests/simulation/simulated_store.h"

namespace sluice::test {

// How badly the network and etcd behave. Chances are in a hundred.
struct Weather {
  std::uint64_t lost = 0;
  std::uint64_t repeated = 0;
  std::uint64_t late = 0;
  std::uint64_t etcd_timeout = 0;
  std::uint64_t slow_disk = 0;
};

struct NetworkCounts {
  std::uint64_t lost = 0;
  std::uint64_t late_or_repeated = 0;
  std::uint64_t unanswered_swaps = 0;  // That happened all the same.
  std::uint64_t bases = 0;
  std::uint64_t new_starts = 0;  // That damage called for.
  StoreCounts store;
};

class SimulatedCluster;

// A real Node and a real engine, on a simulated disk.
class SimulatedNode final : public cluster::Surroundings {
 public:
  static constexpr const char* kDirectory = "/node";

  SimulatedNode(SimulatedCluster& world, std::string name);
  ~SimulatedNode() override { kill(); }

  const std::string& name() const { return name_; }
  bool is_running() const { return node_ != nullptr; }
  bool is_paused() const;
  cluster::Node& node() { return *node_; }
  const Engine& engine() const { return *engine_; }
  SimulatedDisk& disk() { return *disk_; }

  void start();
  // Its peers see its connections close, unless it is silent.
  void kill(bool is_silent = false);
  void cut_power();
  void wipe_disk();
  void pause_for(io::Duration duration);
  // After the engine has been given work.
  void run_engine_soon();

  // Runs `task` after that delay, unless this process has ended. A pause holds it up.
  void after(io::Duration delay, cluster::Task task);
  void watch_etcd();

  bool reaches_etcd = true;
  // Just before its engine stops, with a disk that no longer works.
  std::function<void()> on_kill;

  cluster::Uptime now() override;
  std::uint64_t random() override;
  void send(const std::string& node, cluster::Packet packet) override;
  void transact(cluster::Transaction transaction, OnOutcome on_outcome) override;
  void run_blocking(cluster::Task work) override;
  void post(cluster::Task task) override;
  void notice(const std::string& line) override;
  void note_stream_change(const std::string& /*name*/) override {}
  void note_peer_change() override {}

 private:
  void tick();
  void run_engine();
  io::Duration disk_delay();

  SimulatedCluster& world_;
  const std::string name_;
  std::unique_ptr<SimulatedDisk> disk_;
  SimulatedClocks clocks_;
  std::uint64_t incarnation_ = 1;
  std::uint64_t life_ = 0;  // Rises when its process ends.
  io::Duration paused_until_{};

  SimulatedRuntime* runtime_ = nullptr;
  std::optional<Engine> engine_;
  std::unique_ptr<cluster::Node> node_;
  io::Duration ticked_at_{};
  cluster::Revision watched_revision_ = 0;
  bool is_watch_due_ = false;
  bool is_engine_due_ = false;
  std::deque<cluster::Task> posted_;
  std::map<std::uint64_t, cluster::Task> blocking_;
  std::uint64_t blocking_count_ = 0;
};

// Machines, their network and etcd, on one thread and one clock. SLUICE_TRACE has it print what
// happens.
class SimulatedCluster {
 public:
  SimulatedCluster(Dice& the_dice, std::size_t size, NetworkCounts& the_counts);

  io::Duration now() const { return now_; }
  void after(io::Duration delay, cluster::Task task) {
    events_.emplace(now_ + delay, std::move(task));
  }
  void run_for(io::Duration duration);
  io::Duration network_delay();
  cluster::TransactionOutcome apply(const cluster::Transaction& transaction);
  void carry(SimulatedNode& from, const std::string& to, const cluster::Packet& packet);
  void trace(const std::string& line) const;

  Dice& dice;
  NetworkCounts& counts;
  Weather weather;
  SimulatedEtcd etcd;
  SimulatedDisk stores_disk{dice, io::kMinAlignmentBytes, Cheat::kNone};
  std::shared_ptr<SimulatedStore> store =
      std::make_shared<SimulatedStore>(dice, stores_disk, counts.store);
  cluster::NodeNames names;
  std::set<std::pair<std::string, std::string>> cut_links;  // From one to the other.

 private:
  io::Duration now_ = std::chrono::seconds(1);
  std::multimap<io::Duration, cluster::Task> events_;

 public:
  std::deque<SimulatedNode> machines;  // Last, so that they stop first.
};

}  // namespace sluice::test
