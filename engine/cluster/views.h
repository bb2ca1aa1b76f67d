#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cluster/catalog.h"
#include "sluice/cluster.h"

namespace sluice::cluster {

// What a node's thread has last published, for the other threads.
// Threads: any number of callers at once.
class Views {
 public:
  using StreamView = std::shared_ptr<const ClusterStream>;

  std::vector<ClusterNode> nodes() const;
  NodeNames up_nodes() const;
  std::vector<StreamView> streams() const;
  StreamView stream(std::string_view name) const;
  ClusterCounters counters() const;

  // These two fail with kClosed once the node has stopped.
  [[nodiscard]] Result<StreamView> wait_until_led(std::string_view name,
                                                  std::chrono::milliseconds timeout) const;
  [[nodiscard]] Result<> wait_until_at(Revision revision) const;

  // False if they are as they were.
  bool set_nodes(std::vector<ClusterNode> nodes);
  void set_stream(const std::string& name, StreamView view);  // Null if it has gone.
  void set_counters(const ClusterCounters& counters);
  // All of etcd's changes up to there show.
  void set_revision(Revision revision);
  // The node then knows of no stream.
  void close();

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable has_changed_;
  std::vector<ClusterNode> nodes_;
  ByName<StreamView> streams_;
  ClusterCounters counters_;
  Revision revision_ = 0;
  bool is_closed_ = false;
};

std::unexpected<Error> stopped_failure();

}  // namespace sluice::cluster
