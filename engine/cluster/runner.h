#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <shared_mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "engine/cluster/catalog.h"
#include "engine/cluster/identity.h"
#include "engine/cluster/net/etcd.h"
#include "engine/cluster/net/links.h"
#include "engine/cluster/offset_service.h"
#include "engine/cluster/protocol/node.h"
#include "engine/cluster/views.h"
#include "engine/cluster/work_pool.h"

namespace sluice::cluster {

// Runs a Node on real threads, connections and etcd. The loop of its Links is the node's thread.
// Threads: the public calls are for any, and the private ones for the node's.
class Runner final : private Surroundings {
 public:
  Runner(ClusterOptions options, std::shared_ptr<Etcd> etcd);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() override;

  // Returns once the views show what etcd holds.
  [[nodiscard]] Result<> start(const Engine& engine);
  // These three fail with kInCallback on the node's thread.
  [[nodiscard]] Result<> stop();
  [[nodiscard]] Result<> refresh();
  [[nodiscard]] Result<> check_may_wait() const;

  const ClusterOptions& options() const { return options_; }
  Etcd& etcd() const { return *etcd_; }
  const std::shared_ptr<Views>& views() const { return views_; }
  OffsetClient& offsets() { return offsets_->client(); }
  void send_message(std::string node, std::string message);
  // Once the node has stopped, the task is dropped.
  void post(Task task) override;

 private:
  Uptime now() override;
  std::uint64_t random() override { return random_(); }
  void send(const std::string& node, Packet packet) override;
  void transact(Transaction transaction, OnOutcome on_outcome) override;
  void run_blocking(Task work) override { disk_pool_.run(std::move(work)); }
  void notice(const std::string& line) override;
  void note_stream_change(const std::string& name) override;
  void note_peer_change() override;

  Links::Events link_events();
  Result<> start_threads(Revision watch_after);
  void watch_etcd(Revision after);  // On a thread of its own.
  void tick();
  void note_refusal(const std::string& message);
  bool receive(const std::string& peer, const Packet& packet);

  void take_listing(const Listing& listing);
  void take_changes(std::vector<Entry> changes);
  void take_contact(const Result<>& contact);
  // False if the node has had to stop.
  bool check_own_name();
  void update_peers();
  void note_roll_call(const Entry& entry);
  void answer_last_roll_call();

  void schedule_publishing();
  void publish();

  void leave(Uptime deadline, bool is_handing_over);
  void wind_down();

  const ClusterOptions options_;
  const std::shared_ptr<Etcd> etcd_;
  const std::shared_ptr<Views> views_ = std::make_shared<Views>();
  std::optional<Identity> identity_;

  std::shared_mutex links_mutex_;  // For other threads, against the end of `links_`.
  std::unique_ptr<Links> links_;
  std::optional<Node> node_;
  Catalog catalog_;
  std::optional<OffsetService> offsets_;
  std::mt19937_64 random_{random_id()};
  Revision last_roll_call_ = 0;
  bool is_answering_roll_call_ = false;
  bool reaches_etcd_ = true;
  std::string last_refusal_;  // From etcd.
  bool has_failed_ = false;

  std::set<std::string> changed_streams_;
  bool have_nodes_changed_ = false;
  bool is_publishing_scheduled_ = false;
  Uptime last_published_{};

  std::stop_source etcd_stop_;
  WorkPool disk_pool_;
  WorkPool etcd_pool_;
  std::thread watch_thread_;
  std::atomic<std::thread::id> loop_id_;

  std::mutex stop_mutex_;
  std::thread loop_thread_;
  Result<> closed_;  // Of the streams.
};

}  // namespace sluice::cluster
