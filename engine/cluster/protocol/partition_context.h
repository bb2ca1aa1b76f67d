#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "engine/cluster/protocol/node.h"
#include "engine/cluster/protocol/peers.h"

namespace sluice::cluster {

// What all of a node's streams share.
struct NodeContext {
  NodeContext(Surroundings& the_surroundings, Node::Setup the_setup)
      : surroundings(the_surroundings),
        setup(std::move(the_setup)),
        peers(surroundings, setup.name) {}

  Surroundings& surroundings;
  const Node::Setup setup;
  Peers peers;
  ClusterCounters counters;
  bool is_leaving = false;
};

// What the partitions of one stream share.
struct StreamIdentity {
  std::string name;
  std::uint64_t id = 0;
  Revision revision = 0;  // Of its record.
};

inline std::size_t majority_of(const NodeNames& names) { return names.size() / 2 + 1; }

// What a partition's roles share. A role never ends itself or another: it says that it is over,
// and the review that follows every event does the rest.
class PartitionContext {
 public:
  PartitionContext(NodeContext& the_node, const StreamIdentity& the_stream,
                   std::uint32_t the_number, Register first, std::function<void()> review)
      : node(the_node),
        stream(the_stream),
        number(the_number),
        changes(node.surroundings),
        reads(node.surroundings),
        repairs(node.surroundings),
        seen_{0, std::move(first)},
        review_(std::move(review)) {}

  const std::string& own_name() const { return node.setup.name; }
  Uptime now() const { return node.surroundings.now(); }
  Session draw_session() const { return node.surroundings.random() | 1; }
  const Seen& seen() const { return seen_; }
  const Register& plan() const { return seen_.value; }
  // False unless it is newer.
  bool adopt(const Seen& seen);

  void send(const std::string& peer, Content content,
            std::shared_ptr<const std::string> body = nullptr) const;
  // Unless it is the same as the last.
  void notice(const std::string& what);

  // Replaces the register if it is still as it was seen. Without a value, it only tries that.
  // `then` is told whether it is known to have worked.
  void swap(const Life& owner, std::optional<Register> value, std::function<void(bool)> then);

  // `work` gets the replica, and blocks.
  template <typename Work, typename Then>
  void run(Lane& lane, const Life& owner, Work work, Then then) {
    lane.run(
        owner.watch(), [work = std::move(work), held = *replica]() mutable { return work(held); },
        [this, then = std::move(then)](auto result) mutable {
          then(std::move(result));
          review_();
        });
  }

  NodeContext& node;
  const StreamIdentity& stream;
  const std::uint32_t number;
  // These two once the stream is open.
  std::optional<Stream> open_stream;
  std::optional<Replica> replica;
  Lane changes;  // Of the replica's role.
  Lane reads;    // For other replicas.
  Lane repairs;  // A partition has one Mender at a time, even if the last one's role has ended.

 private:
  Seen seen_;
  std::function<void()> review_;
  std::string last_notice_;
  Life life_;
};

}  // namespace sluice::cluster
