#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/cluster/protocol/partition_context.h"

namespace sluice::cluster {

// A member's attempt to end an epoch whose leader is missed. It first asks whether a majority
// misses it too, so that one node with a bad link cannot depose a healthy leader.
class Deposal {
 public:
  explicit Deposal(PartitionContext& context);

  void review();
  void take(const std::string& peer, const PollAnswer& answer);
  // Whether the next epoch may be of its making.
  bool has_tried() const { return has_tried_; }

 private:
  PartitionContext& context_;
  Uptime due_;
  std::set<std::string> agreeing_;
  bool is_swapping_ = false;
  bool has_tried_ = false;
  Life life_;
};

// A member's attempt to give a leader to an epoch that has none. Several can run at once, since a
// member that has voted changes nothing until there is one, and etcd takes only the first choice.
class Election {
 public:
  // `fence_self` leads to this node's own vote.
  Election(PartitionContext& context, bool waits_for_turn, std::function<void()> fence_self);

  void review();
  void take(const std::string& voter, const Vote& vote) { votes_[voter] = vote; }

 private:
  void ask_for_votes();
  bool has_enough_votes();
  const std::string& choose() const;
  void install(const std::string& leader);

  PartitionContext& context_;
  std::function<void()> fence_self_;
  Uptime next_fence_;
  Uptime next_swap_{};
  std::map<std::string, Vote> votes_;
  std::optional<Uptime> quorum_since_;
  bool is_swapping_ = false;
  bool is_counted_ = false;
  Life life_;
};

// The register of the next epoch, which has no leader yet.
Register next_epoch(Register present);

}  // namespace sluice::cluster
