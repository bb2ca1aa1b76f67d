#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/cluster/protocol/election.h"
#include "engine/cluster/protocol/follower.h"
#include "engine/cluster/protocol/leader.h"
#include "engine/cluster/protocol/repair.h"

namespace sluice::cluster {

// One partition on one node. After every event it holds its roles against the register, and starts
// and ends them to match.
class Partition {
 public:
  Partition(NodeContext& node, const StreamIdentity& stream, std::uint32_t number, Register first);
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;

  [[nodiscard]] Result<> attach(const Stream& stream);
  void take(const Seen& seen);
  void take(const std::string& peer, const Message& message,
            const std::shared_ptr<const std::string>& body);
  void review();
  void review_if_due(Uptime now) {
    if (now >= due_) review();
  }

  // Whether another member could lead in its place.
  bool has_lead_to_hand_over() const;
  ClusterPartition describe() const;
  std::optional<ReplicaReport> report() const;

 private:
  // What others are told of when it changes.
  struct Appearance {
    bool has_leader = false;
    bool is_led_here = false;
    bool is_readable_here = false;
    friend bool operator==(const Appearance&, const Appearance&) = default;
  };

  // All that ends with an epoch.
  struct Epoch {
    std::uint32_t number = 0;
    bool is_promising = false;
    std::optional<Vote> vote;
    NodeNames awaiting_vote;
    bool has_led = false;
    bool leader_has_resigned = false;
    bool wants_to_start_anew = false;
    Uptime next_resignation{};
    std::optional<Deposal> deposal;
    std::optional<Election> election;
    std::optional<Follower> follower;
    std::optional<Leader> leader;
    std::optional<Repair> repair;
    Life life;
  };

  void dispatch(const std::string& peer, const Content& content,
                const std::shared_ptr<const std::string>& body);
  void dispatch_from_leader(const Content& content, const std::shared_ptr<const std::string>& body);
  void begin_epoch();
  void end_roles();
  void note_trouble(const std::string& what);
  bool is_troubled() const { return context_.now() < troubled_until_; }
  bool is_settled() const;
  bool is_in_touch() const;
  bool misses_leader() const;

  void review_holding();
  void enroll();
  void give_up_replica();
  void clear(bool is_needed);
  void review_leader();
  void review_follower();
  void review_election();
  void review_repair();
  void publish();

  void vote_for(const std::string& asker);
  void send_votes();

  PartitionContext context_;
  // Set while the register names this node, and its replica is enrolled.
  std::optional<ReplicaState> state_;
  bool is_changing_holding_ = false;
  bool may_have_leftovers_ = true;
  std::unique_ptr<Epoch> epoch_;
  bool began_epoch_ = false;

  Uptime troubled_until_{};
  Uptime unwilling_until_{};
  Uptime next_repair_{};
  Uptime next_wish_to_leave_{};
  Uptime due_{};

  std::optional<Uptime> was_current_at_;
  Appearance appearance_;
  std::map<std::string, std::uint64_t> lags_;
  Uptime next_lags_{};
  Life life_;
};

}  // namespace sluice::cluster
