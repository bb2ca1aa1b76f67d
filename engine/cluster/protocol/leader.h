#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "engine/cluster/protocol/feed.h"

namespace sluice::cluster {

// A replica's time as the leader of one epoch: it commits, changes the members, and hands over.
class Leader {
 public:
  // `state` is as it was when it voted, and is kept up to date.
  Leader(PartitionContext& context, ReplicaState& state);
  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;
  ~Leader() { context_.replica->keep_tombstones(false); }

  void review();
  void take(const std::string& peer, const Join& join);
  void take(const std::string& peer, const Progress& progress);
  void consider_start_anew(const std::string& peer);
  void take_run(Parcel run);
  void note_flushed(std::uint64_t offset);
  // Has it hand over to any member that has caught up.
  void wish_to_leave() { wishes_to_leave_ = true; }

  // It shows all that earlier leaders confirmed, and takes appends.
  bool is_serving() const { return shows_all_ && handover_ < Handover::kStopping; }
  bool is_settled() const;
  // Why it is over, if it is. Empty text if it has handed over.
  const std::optional<std::string>& ending() const { return ending_; }
  // Of the followers that are in step, and how many there are.
  std::map<std::string, std::uint64_t> lags() const;
  std::size_t followers() const {
    return std::ranges::count_if(feeds_,
                                 [](const Feed& feed) { return feed.progress().has_value(); });
  }

 private:
  enum class Handover { kNone, kAskingEtcd, kStopping, kDraining, kSwapping };

  // While it is set, a commit needs a majority of these too.
  struct Joint {
    NodeNames members;
    std::uint64_t goal_offset = 0;  // They must have this before they can stand alone.
  };

  void begin(const Result<ReplicaState>& state);
  void match_feeds_to_register();
  Feed* feed_of(const std::string& peer);
  bool has_caught_up(const std::string& node);
  // Empty unless a majority of them has the marker.
  std::optional<std::uint64_t> flushed_by_majority(const NodeNames& nodes);
  void advance_commit();
  bool can_spare(const std::string& peer);
  void check_health();
  void change_members();
  void swap(Register changed);
  // Empty if it should stay.
  std::optional<std::string> successor();
  void hand_over();

  PartitionContext& context_;
  ReplicaState& state_;
  LeaderLog log_;
  const std::uint64_t marker_offset_;
  std::list<Feed> feeds_;
  Revision revision_ = -1;       // Of the register that the feeds are for.
  bool is_established_ = false;  // Its marker is committed.
  bool shows_all_ = false;
  std::optional<Joint> joint_;

  Uptime had_majority_at_;
  Uptime progressed_at_;
  Uptime next_swap_;
  bool is_swapping_ = false;

  Uptime next_start_anew_{};
  bool wishes_to_leave_ = false;
  Handover handover_ = Handover::kNone;
  Uptime drain_deadline_{};
  std::optional<std::string> ending_;
  Life life_;
};

}  // namespace sluice::cluster
