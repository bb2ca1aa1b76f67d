#include "tests/cluster/nodes.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <iostream>
#include <memory>
#include <ranges>
#include <thread>

#include "tests/support/patience.h"

namespace sluice::test {

Nodes::Nodes(const Names& names) {
  for (const std::string& node : names) start(node);
}

ClusterOptions Nodes::options(const std::string& node) {
  return {.etcd = etcd_.options(),
          .node = node,
          .directory = directory(node),
          .peer_address = ports_[node].address(),
          .on_notice = [node](const std::string& line) { std::cerr << node + ": " + line + '\n'; }};
}

void Nodes::start(const ClusterOptions& options) {
  running_.insert_or_assign(options.node, ok(Cluster::start(engine_, options)));
  const auto sees_all = [&](const Cluster& cluster) {
    return std::ranges::count_if(cluster.nodes(), &ClusterNode::is_up) == std::ssize(running_);
  };
  require(eventually([&] { return std::ranges::all_of(running_ | std::views::values, sees_all); }),
          "the nodes find each other");
}

void Nodes::stop(const std::string& node) { ok(running_.extract(node).mapped().stop()); }

ClusterPartition Nodes::await(const std::string& stream,
                              const std::function<bool(const ClusterPartition&)>& condition,
                              std::uint32_t partition) const {
  ClusterPartition seen;
  const auto holds_on = [&](const Cluster& cluster) {
    const std::shared_ptr<const ClusterStream> view = cluster.stream(stream);
    if (!view || !view->stream) return false;
    seen = view->partitions.at(partition);
    if (!running_.contains(seen.leader)) return false;
    const std::shared_ptr<const ClusterStream> leaders = running_.at(seen.leader).stream(stream);
    return leaders && leaders->partitions.at(partition).is_led_here &&
           (!condition || condition(seen));
  };
  require(eventually([&] { return std::ranges::all_of(running_ | std::views::values, holds_on); }),
          stream + " comes to be as it should");
  return seen;
}

void Nodes::await_members(const std::string& stream, const Names& members) const {
  await(stream, [&](const ClusterPartition& seen) {
    return std::ranges::is_permutation(seen.members, members) && seen.next_members.empty() &&
           std::ranges::count(members, seen.leader) == 1;
  });
}

ClusterStatus::Partition Nodes::await_whole(const std::string& stream, const Names& members) const {
  ClusterStatus::Partition seen;
  const auto is_whole = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const ClusterStatus status = ok(admin_.status());
    const auto found =
        std::ranges::find(status.partitions, stream, &ClusterStatus::Partition::stream);
    if (found == status.partitions.end()) return false;
    seen = *found;
    const auto is_sound = [](const auto& copy) { return copy.is_whole && copy.is_in_touch; };
    return !seen.leader.empty() && std::ranges::is_permutation(seen.members, members) &&
           std::ranges::count_if(seen.copies, is_sound) == std::ssize(members);
  };
  require(eventually(is_whole), "the replicas of " + stream + " become whole");
  return seen;
}

void Nodes::await_bodies(const std::string& node, const std::string& stream,
                         const Names& bodies) const {
  const auto has_them = [&] {
    const std::shared_ptr<const ClusterStream> view = view_on(node, stream);
    return view->partitions.front().is_readable_here &&
           read_bodies(*view->stream, {.partitions = {0}}) == bodies;
  };
  require(eventually(has_them), node + " gets the records of " + stream);
}

std::shared_ptr<const ClusterStream> Nodes::view_on(const std::string& node,
                                                    const std::string& stream) const {
  return ok(running_.at(node).wait_for(stream, kPatience));
}

Stream Nodes::stream_on(const std::string& node, const std::string& stream) const {
  return *view_on(node, stream)->stream;
}

Result<> Nodes::store(const std::string& node, const std::string& stream,
                      const std::string& consumer, std::uint64_t offset,
                      std::uint32_t partition) const {
  const auto stored = std::make_shared<std::promise<Result<>>>();
  running_.at(node).store_offset(*view_on(node, stream), partition, consumer, offset,
                                 [stored](const Result<>& result) { stored->set_value(result); });
  return stored->get_future().get();
}

std::optional<std::uint64_t> Nodes::query(const std::string& node, const std::string& stream,
                                          const std::string& consumer) const {
  using Answer = Result<std::optional<std::uint64_t>>;
  const auto answer = std::make_shared<std::promise<Answer>>();
  running_.at(node).query_offset(*view_on(node, stream), 0, consumer,
                                 [answer](const Answer& result) { answer->set_value(result); });
  return ok(answer->get_future().get());
}

}  // namespace sluice::test
