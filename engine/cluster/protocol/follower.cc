#include "engine/cluster/protocol/follower.h"

#include <algorithm>
#include <utility>

#include "engine/cluster/protocol/timing.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

// Committed records that the leader lacks are given up only if a recovery has already done so, or
// if this replica does not know its own history.
Result<ReplicaState> follow_or_start_anew(const Replica& replica,
                                          const std::vector<LogPoint>& markers,
                                          const Register& plan) {
  const ReplicaState own = SLUICE_TRY(replica.stop());
  const bool must_keep = own.is_whole && own.end().epoch >= plan.recovered_epoch;
  const bool shares_no_epoch = !markers.empty() && own.end().epoch < markers.front().epoch;
  if (!plan.was_recovered_without(own.promised_epoch) && (must_keep || !shares_no_epoch)) {
    Result<ReplicaState> followed = replica.follow(markers);
    if (followed || followed.error().code != ErrorCode::kDamaged || must_keep) return followed;
  }
  SLUICE_TRY(replica.clear());
  return replica.follow(markers);
}

}  // namespace

Follower::Follower(PartitionContext& context, ReplicaState& state)
    : context_(context),
      state_(state),
      leader_(context.plan().leader),
      session_(context.draw_session()) {}

void Follower::review() {
  if (phase_ == Phase::kJoining && context_.now() >= next_join_ &&
      context_.node.peers.is_up(leader_)) {
    join();
  }
  // The leader named its end after this session began, so after any loss.
  if (!has_caught_up() || (state_.is_whole && !state_.has_cut_torn_tail) || is_becoming_whole_) {
    return;
  }
  is_becoming_whole_ = true;
  context_.run(
      context_.changes, life_, [](const Replica& replica) { return replica.mark_whole(); },
      [this](const Result<>& marked) {
        is_becoming_whole_ = false;
        if (!marked) {
          failure_ = marked.error();
          return;
        }
        state_.is_whole = true;
        state_.has_cut_torn_tail = false;
        if (is_in_step()) report();
      });
}

void Follower::join() {
  next_join_ = context_.now() + timing::kRepeat;
  context_.send(leader_, Join{context_.seen(), session_});
}

void Follower::take(const Invite& /*invite*/) {
  if (phase_ != Phase::kBusy) join();
}

void Follower::take(const Welcome& welcome) {
  if (phase_ == Phase::kBusy) return;
  if (welcome.session != session_) {
    join();
  } else if (phase_ == Phase::kJoining) {
    reconcile(welcome);
  } else {
    learn_commit(welcome.commit_offset);
    report(received_offset_ < welcome.sent_offset);
  }
}

void Follower::reconcile(const Welcome& welcome) {
  phase_ = Phase::kBusy;
  goal_offset_ = welcome.end_offset;
  commit_offset_ = welcome.commit_offset;
  context_.run(
      context_.changes, life_,
      [markers = welcome.markers, plan = context_.plan()](const Replica& replica) {
        return follow_or_start_anew(replica, markers, plan);
      },
      [this](Result<ReplicaState> state) { go_on_from(std::move(state)); });
}

void Follower::go_on_from(Result<ReplicaState> state) {
  if (!state) {
    failure_ = std::move(state.error());
    return;
  }
  state_ = *std::move(state);
  received_offset_ = state_.flushed_offset;
  phase_ = Phase::kInStep;
  learn_commit(std::exchange(commit_offset_, 0));
  report();
}

void Follower::take(const Runs& runs, std::shared_ptr<const std::string> body) {
  if (!is_in_step() || runs.session != session_) return;
  learn_commit(runs.commit_offset);
  if (runs.first_offset != received_offset_) return;
  Parcel parcel{runs.first_offset, runs.end_offset, runs.next_session != 0, std::move(body)};
  if (parcel.is_base) {
    phase_ = Phase::kBusy;
    session_ = runs.next_session;
    base_ = std::move(parcel);
    install_base_once_flushed();
    return;
  }
  received_offset_ = runs.end_offset;
  context_.replica->append(std::move(parcel));
}

void Follower::install_base_once_flushed() {
  if (state_.flushed_offset < received_offset_) return;
  context_.run(
      context_.changes, life_,
      [base = *std::exchange(base_, std::nullopt)](const Replica& replica) {
        return replica.install(base);
      },
      [this](Result<ReplicaState> state) { go_on_from(std::move(state)); });
}

void Follower::take(const Commit& commit) {
  if (is_in_step() && commit.session == session_) learn_commit(commit.offset);
}

void Follower::learn_commit(std::uint64_t offset) {
  if (offset <= commit_offset_) return;
  commit_offset_ = offset;
  state_.committed_offset =
      std::max(state_.committed_offset, std::min(offset, state_.flushed_offset));
  context_.replica->commit(offset);
}

void Follower::note_flushed(std::uint64_t offset) {
  if (!is_in_step() && !base_) return;
  state_.flushed_offset = offset;
  if (base_) {
    install_base_once_flushed();
    return;
  }
  state_.committed_offset = std::max(state_.committed_offset, std::min(offset, commit_offset_));
  report();
}

void Follower::report(bool has_missed_runs) const {
  context_.send(
      leader_, Progress{session_, context_.seen().revision, state_.flushed_offset, received_offset_,
                        commit_offset_, state_.is_whole, has_missed_runs});
}

}  // namespace sluice::cluster
