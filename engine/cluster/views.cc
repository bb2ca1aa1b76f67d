#include "engine/cluster/views.h"

#include <algorithm>
#include <utility>

#include "engine/cluster/failure.h"

namespace sluice::cluster {

std::unexpected<Error> stopped_failure() {
  return failure(ErrorCode::kClosed, "this node has stopped; start it again");
}

std::vector<ClusterNode> Views::nodes() const {
  const std::scoped_lock lock(mutex_);
  return nodes_;
}

NodeNames Views::up_nodes() const {
  const std::scoped_lock lock(mutex_);
  NodeNames names;
  for (const ClusterNode& node : nodes_) {
    if (node.is_up) names.push_back(node.name);
  }
  return names;
}

std::vector<Views::StreamView> Views::streams() const {
  const std::scoped_lock lock(mutex_);
  std::vector<StreamView> all;
  all.reserve(streams_.size());
  for (const auto& [name, view] : streams_) {
    if (name != kOffsetsStream) all.push_back(view);
  }
  return all;
}

Views::StreamView Views::stream(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find(name);
  return found == streams_.end() ? nullptr : found->second;
}

ClusterCounters Views::counters() const {
  const std::scoped_lock lock(mutex_);
  return counters_;
}

Result<Views::StreamView> Views::wait_until_led(std::string_view name,
                                                std::chrono::milliseconds timeout) const {
  constexpr std::chrono::milliseconds kLongestWait = std::chrono::years(1);
  const auto is_led = [&] {
    const auto found = streams_.find(name);
    return found != streams_.end() && found->second->stream &&
           std::ranges::none_of(found->second->partitions,
                                [](const ClusterPartition& each) { return each.leader.empty(); });
  };
  std::unique_lock lock(mutex_);
  has_changed_.wait_for(lock, std::min(timeout, kLongestWait),
                        [&] { return is_closed_ || is_led(); });
  if (is_closed_) return stopped_failure();
  if (is_led()) return streams_.find(name)->second;
  return failure(ErrorCode::kTimedOut,
                 in_quotes(name) +
                     " is not open here with a leader for each partition; see the "
                     "cluster's status");
}

Result<> Views::wait_until_at(Revision revision) const {
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock, [&] { return is_closed_ || revision_ >= revision; });
  if (is_closed_) return stopped_failure();
  return {};
}

bool Views::set_nodes(std::vector<ClusterNode> nodes) {
  const std::scoped_lock lock(mutex_);
  nodes_.swap(nodes);
  return nodes != nodes_;
}

void Views::set_stream(const std::string& name, StreamView view) {
  {
    const std::scoped_lock lock(mutex_);
    // The old one goes outside the lock, since it may have the last handle of a stream.
    streams_[name].swap(view);
    if (!streams_[name]) streams_.erase(name);
  }
  has_changed_.notify_all();
}

void Views::set_counters(const ClusterCounters& counters) {
  const std::scoped_lock lock(mutex_);
  counters_ = counters;
}

void Views::set_revision(Revision revision) {
  {
    const std::scoped_lock lock(mutex_);
    revision_ = revision;
  }
  has_changed_.notify_all();
}

void Views::close() {
  ByName<StreamView> dropped;
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    dropped.swap(streams_);
    nodes_.clear();
    counters_.reaches_etcd = false;
  }
  has_changed_.notify_all();
}

}  // namespace sluice::cluster
