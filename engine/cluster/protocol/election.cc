#include "engine/cluster/protocol/election.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/cluster/protocol/timing.h"

namespace sluice::cluster {
namespace {

// An order of the nodes that all agree on, and that differs between partitions and epochs.
std::uint64_t lot_of(const PartitionContext& context, const std::string& node) {
  constexpr std::uint64_t kMultiplier = 0x9e37'79b9'7f4a'7c15;
  std::uint64_t lot = context.stream.id;
  const auto mix = [&](std::uint64_t value) {
    lot = (lot ^ value) * kMultiplier;
    lot ^= lot >> 32;
  };
  mix(context.number);
  for (const char letter : node) mix(static_cast<unsigned char>(letter));
  mix(context.plan().epoch);
  return lot;
}

// The wanted leader goes first, and the leader that is missed last.
Uptime wait_for_turn(const PartitionContext& context) {
  const Register& plan = context.plan();
  const auto place = [&](const std::string& node) {
    return std::tuple(node == plan.leader, node != plan.wanted_leader, lot_of(context, node));
  };
  return timing::kTurn * std::ranges::count_if(plan.members, [&](const std::string& node) {
           return context.node.peers.is_up(node) && place(node) < place(context.own_name());
         });
}

}  // namespace

Register next_epoch(Register present) {
  ++present.epoch;
  present.leader.clear();
  return present;
}

Deposal::Deposal(PartitionContext& context)
    : context_(context), due_(context.now() + wait_for_turn(context)) {}

void Deposal::take(const std::string& peer, const PollAnswer& answer) {
  if (answer.misses_leader && has_node(context_.plan().members, peer)) agreeing_.insert(peer);
}

void Deposal::review() {
  const NodeNames& members = context_.plan().members;
  if (is_swapping_ || context_.node.peers.count_up(members) < majority_of(members)) return;
  const bool is_due = context_.now() >= due_;
  if (is_due) {
    due_ = context_.now() + timing::kRepeatPoll;
    agreeing_ = {context_.own_name()};
    for (const std::string& member : members) {
      if (member != context_.own_name()) context_.send(member, Poll{context_.seen()});
    }
  }
  if (!agreeing_.contains(context_.own_name()) || agreeing_.size() < majority_of(members)) return;
  agreeing_.clear();
  is_swapping_ = has_tried_ = true;
  context_.swap(life_, next_epoch(context_.plan()), [this](bool /*succeeded*/) {
    is_swapping_ = false;
    due_ = context_.now() + timing::kRepeat;
  });
}

Election::Election(PartitionContext& context, bool waits_for_turn, std::function<void()> fence_self)
    : context_(context),
      fence_self_(std::move(fence_self)),
      next_fence_(context.now() + (waits_for_turn ? wait_for_turn(context) : Uptime())) {}

void Election::review() {
  if (is_swapping_) return;
  if (context_.now() >= next_fence_) ask_for_votes();
  if (context_.now() >= next_swap_ && has_enough_votes()) install(choose());
}

void Election::ask_for_votes() {
  next_fence_ = context_.now() + timing::kRepeat;
  for (const std::string& member : context_.plan().members) {
    if (votes_.contains(member)) continue;
    if (member == context_.own_name()) {
      fence_self_();
    } else if (context_.node.peers.is_up(member)) {
      context_.send(member, Fence{context_.seen()});
    }
  }
}

// The whole voters must have a member of every majority, so that one of them has each committed
// record, and no earlier leader can commit another.
bool Election::has_enough_votes() {
  const Register& plan = context_.plan();
  std::size_t voters = 0;
  std::size_t whole = 0;
  std::size_t certain = 0;
  bool awaits_more = false;
  for (const std::string& member : plan.members) {
    const auto vote = votes_.find(member);
    if (vote == votes_.end()) {
      awaits_more |= context_.node.peers.is_up(member);
      continue;
    }
    ++voters;
    whole += vote->second.is_whole ? 1 : 0;
    certain += vote->second.is_whole && vote->second.is_certain ? 1 : 0;
  }
  if (plan.is_recovering) return voters == plan.members.size();
  const std::size_t needed = plan.members.size() - majority_of(plan.members) + 1;
  if (whole < needed) {
    if (voters == plan.members.size()) {
      context_.notice("too few replicas are whole to elect a leader; see sluice cluster recover");
    }
    return false;
  }
  if (!quorum_since_) quorum_since_ = context_.now();
  const Uptime waited = context_.now() - *quorum_since_;
  if (voters == plan.members.size()) return true;
  if (certain < needed) {
    return waited >= (awaits_more ? timing::kWithoutProgress : timing::kForCertainVotes);
  }
  return !awaits_more || waited >= timing::kForAllVotes;
}

const std::string& Election::choose() const {
  const Register& plan = context_.plan();
  const auto merit = [&](const auto& each) {
    const auto& [voter, vote] = each;
    const bool counts = has_node(plan.members, voter) && (vote.is_whole || plan.is_recovering);
    return std::tuple(counts, vote.end, context_.node.peers.is_up(voter), vote.is_willing,
                      voter == plan.wanted_leader, lot_of(context_, voter));
  };
  return std::ranges::max_element(votes_, {}, merit)->first;
}

void Election::install(const std::string& leader) {
  Register chosen = context_.plan();
  chosen.leader = leader;
  if (chosen.wanted_leader == leader) chosen.wanted_leader.clear();
  chosen.has_been_led = true;
  // Not upon etcd's answer: the watch may show the outcome first, which ends this election.
  if (!std::exchange(is_counted_, true)) ++context_.node.counters.elections;
  is_swapping_ = true;
  context_.swap(life_, std::move(chosen), [this, leader](bool succeeded) {
    is_swapping_ = false;
    next_swap_ = context_.now() + timing::kRepeat;
    if (!succeeded) return;
    for (const auto& [voter, vote] : votes_) {
      if (voter != context_.own_name()) context_.send(voter, Invite{context_.seen()});
    }
  });
}

}  // namespace sluice::cluster
