#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/cluster/protocol/partition_context.h"

namespace sluice::cluster {

// A replica's session with the leader of one epoch.
class Follower {
 public:
  // `state` is kept up to date.
  Follower(PartitionContext& context, ReplicaState& state);

  void review();
  void take(const Invite& invite);
  void take(const Welcome& welcome);
  void take(const Runs& runs, std::shared_ptr<const std::string> body);
  void take(const Commit& commit);
  void note_flushed(std::uint64_t offset);

  // Its log is the start of the leader's.
  bool is_in_step() const { return phase_ == Phase::kInStep; }
  // It has had all that the leader had when it joined.
  bool has_caught_up() const { return is_in_step() && state_.flushed_offset >= goal_offset_; }
  bool is_settled() const { return has_caught_up() && state_.is_whole; }
  const std::optional<Error>& failure() const { return failure_; }

 private:
  enum class Phase { kJoining, kBusy, kInStep };

  void join();
  void reconcile(const Welcome& welcome);
  void install_base_once_flushed();
  void go_on_from(Result<ReplicaState> state);
  void learn_commit(std::uint64_t offset);
  void report(bool has_missed_runs = false) const;

  PartitionContext& context_;
  ReplicaState& state_;
  const std::string leader_;
  Session session_;
  Phase phase_ = Phase::kJoining;
  Uptime next_join_{};
  std::uint64_t goal_offset_ = 0;
  std::uint64_t received_offset_ = 0;
  std::uint64_t commit_offset_ = 0;
  std::optional<Parcel> base_;  // While the runs before it are being flushed.
  bool is_becoming_whole_ = false;
  std::optional<Error> failure_;
  Life life_;
};

}  // namespace sluice::cluster
