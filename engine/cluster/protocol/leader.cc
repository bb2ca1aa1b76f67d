#include "engine/cluster/protocol/leader.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "engine/cluster/protocol/election.h"
#include "engine/cluster/protocol/timing.h"
#include "io/support/try.h"
#include "sluice/limits.h"

namespace sluice::cluster {

Leader::Leader(PartitionContext& context, ReplicaState& state)
    : context_(context),
      state_(state),
      log_{.end_offset = state.flushed_offset,
           .flushed_offset = state.flushed_offset,
           .commit_offset = state.committed_offset},
      marker_offset_(state.flushed_offset),
      had_majority_at_(context.now()),
      progressed_at_(context.now()),
      next_swap_(context.now()) {
  const auto lead = [epoch = context.plan().epoch, is_recovering = context.plan().is_recovering](
                        const Replica& replica) -> Result<ReplicaState> {
    ReplicaState led = SLUICE_TRY(replica.lead(epoch));
    if (is_recovering) SLUICE_TRY(replica.mark_whole());
    led.is_whole |= is_recovering;
    return led;
  };
  context_.run(context_.changes, life_, lead,
               [this](const Result<ReplicaState>& led) { begin(led); });
}

void Leader::begin(const Result<ReplicaState>& state) {
  if (!state) {
    ending_ = state.error().message;
  } else if (!state->is_whole || state->flushed_offset != marker_offset_) {
    ending_ = "it has lost records since it voted";
  } else {
    state_ = *state;
    log_.markers = state->markers;
    advance_commit();
  }
}

void Leader::review() {
  if (ending_) return;
  match_feeds_to_register();
  for (Feed& feed : feeds_) feed.review();
  context_.replica->keep_tombstones(std::ranges::any_of(feeds_, &Feed::is_copying));
  check_health();
  if (!is_established_ || ending_) return;
  if (!shows_all_) {
    const Result<OffsetRange> shown = context_.open_stream->offsets(context_.number);
    shows_all_ = shown && shown->next >= marker_offset_;
  }
  change_members();
  hand_over();
}

bool Leader::is_settled() const {
  const Register& plan = context_.plan();
  return is_serving() && handover_ == Handover::kNone && log_.recent.empty() &&
         plan.next_members.empty() && plan.wanted_leader.empty() && !plan.is_recovering &&
         has_node(plan.members, context_.own_name()) && !context_.node.is_leaving &&
         context_.node.peers.count_up(plan.members) >= majority_of(plan.members) &&
         std::ranges::all_of(feeds_, &Feed::is_settled);
}

// A swap that is conditional on an earlier revision can no longer happen, so the joint ends too.
void Leader::match_feeds_to_register() {
  if (std::exchange(revision_, context_.seen().revision) == context_.seen().revision) return;
  joint_.reset();
  const Register& plan = context_.plan();
  feeds_.remove_if([&](const Feed& feed) { return !plan.is_held_by(feed.peer()); });
  for (const NodeNames* nodes : {&plan.members, &plan.next_members}) {
    for (const std::string& node : *nodes) {
      if (node != context_.own_name() && feed_of(node) == nullptr) {
        feeds_.emplace_back(context_, log_, node);
      }
    }
  }
  for (Feed& feed : feeds_) feed.ask_now();
  advance_commit();
}

Feed* Leader::feed_of(const std::string& peer) {
  const auto found = std::ranges::find(feeds_, peer, &Feed::peer);
  return found == feeds_.end() ? nullptr : &*found;
}

bool Leader::has_caught_up(const std::string& node) {
  const Feed* const feed = feed_of(node);
  return feed == nullptr ? node == context_.own_name() : feed->has_caught_up();
}

void Leader::take(const std::string& peer, const Join& join) {
  if (Feed* const feed = feed_of(peer)) feed->take(join);
}

void Leader::take(const std::string& peer, const Progress& progress) {
  Feed* const feed = feed_of(peer);
  if (feed == nullptr) return;
  if (feed->take(progress)) progressed_at_ = context_.now();
  advance_commit();
}

bool Leader::can_spare(const std::string& peer) {
  return is_serving() && std::ranges::all_of(context_.plan().members, [&](const std::string& node) {
           return node == peer || has_caught_up(node);
         });
}

// The follower may have the only intact copy of some record, so the leader first reads its own.
void Leader::consider_start_anew(const std::string& peer) {
  if (context_.now() < next_start_anew_ || !can_spare(peer)) return;
  next_start_anew_ = Uptime::max();
  const auto read_all = [end_offset = state_.committed_offset](const Replica& replica) -> Result<> {
    constexpr std::size_t kStepBytes = std::size_t{1} << 20;
    ParcelReader reader = replica.reader();
    for (std::uint64_t offset = 0; offset < end_offset;) {
      offset = SLUICE_TRY(reader.read(offset, end_offset, kStepBytes)).end_offset;
    }
    return {};
  };
  context_.run(context_.repairs, life_, read_all, [this, peer](const Result<>& read) {
    next_start_anew_ = context_.now() + timing::kStale;
    if (read && can_spare(peer)) context_.send(peer, StartAnew{});
  });
}

void Leader::take_run(Parcel run) {
  if (log_.recent.empty() && is_established_) progressed_at_ = context_.now();
  log_.end_offset = run.end_offset;
  log_.recent.push_back(std::move(run));
  for (Feed& feed : feeds_) feed.send_runs();
}

void Leader::note_flushed(std::uint64_t offset) {
  log_.flushed_offset = offset;
  advance_commit();
}

std::optional<std::uint64_t> Leader::flushed_by_majority(const NodeNames& nodes) {
  std::array<std::uint64_t, limits::kMaxReplicas> offsets{};
  std::size_t count = 0;
  for (const std::string& node : nodes) {
    const Feed* const feed = feed_of(node);
    if (node == context_.own_name()) {
      offsets.at(count++) = log_.flushed_offset;
    } else if (feed != nullptr && feed->progress() &&
               feed->progress()->flushed_offset >= marker_offset_) {
      offsets.at(count++) = feed->progress()->flushed_offset;
    }
  }
  if (count < majority_of(nodes)) return std::nullopt;
  std::ranges::sort(offsets, std::greater());
  return offsets.at(majority_of(nodes) - 1);
}

void Leader::advance_commit() {
  if (log_.markers.empty() || ending_) return;
  std::optional<std::uint64_t> offset = flushed_by_majority(context_.plan().members);
  if (joint_) offset = std::min(offset, flushed_by_majority(joint_->members));
  if (offset && (*offset > log_.commit_offset || !is_established_)) {
    is_established_ = true;
    log_.commit_offset = std::max(log_.commit_offset, *offset);
    context_.replica->commit(log_.commit_offset);
  }
  for (Feed& feed : feeds_) feed.send_commit();
  state_.flushed_offset = log_.flushed_offset;
  state_.committed_offset = std::min(log_.commit_offset, log_.flushed_offset);
  while (!log_.recent.empty() && log_.recent.front().end_offset <= state_.committed_offset) {
    log_.recent.pop_front();
  }
}

// Appends that wait for ever would use up the budget that all streams share.
void Leader::check_health() {
  const Uptime now = context_.now();
  const NodeNames& members = context_.plan().members;
  if (context_.node.peers.count_up(members) >= majority_of(members)) had_majority_at_ = now;
  if (is_established_ && log_.recent.empty()) progressed_at_ = now;
  if (now - had_majority_at_ >= timing::kWithoutMajority) {
    ending_ = "it cannot reach a majority";
  } else if (now - progressed_at_ >= timing::kWithoutProgress) {
    ending_ = "its records are not being flushed on a majority";
  }
}

// An election reads the members in the same step as it takes its epoch. So they can be swapped
// once a majority of the new ones has all that is committed, and is needed for all that will be.
void Leader::change_members() {
  if (is_swapping_ || context_.now() < next_swap_ || handover_ != Handover::kNone) return;
  const Register& plan = context_.plan();
  if (plan.is_recovering || plan.wanted_leader == context_.own_name() ||
      (!plan.wanted_leader.empty() && !plan.is_held_by(plan.wanted_leader))) {
    Register tidied = plan;
    tidied.is_recovering = false;
    tidied.wanted_leader.clear();
    swap(std::move(tidied));
    return;
  }
  const NodeNames& next = plan.next_members;
  const auto is_ready = [&](const std::string& node) { return has_caught_up(node); };
  const auto may_be_member = [&](const std::string& node) {
    return has_node(plan.members, node) || is_ready(node);
  };
  if (next.empty() || !std::ranges::all_of(next, may_be_member) ||
      std::cmp_less(std::ranges::count_if(next, is_ready), majority_of(next))) {
    return;
  }
  if (!joint_) joint_ = Joint{next, log_.commit_offset};
  if (flushed_by_majority(next) < joint_->goal_offset) return;
  Register changed = plan;
  changed.members = std::exchange(changed.next_members, {});
  swap(std::move(changed));
}

void Leader::swap(Register changed) {
  is_swapping_ = true;
  context_.swap(life_, std::move(changed), [this](bool succeeded) {
    is_swapping_ = false;
    if (!succeeded) next_swap_ = context_.now() + timing::kRepeat;
  });
}

std::optional<std::string> Leader::successor() {
  const Register& plan = context_.plan();
  const auto can_lead = [&](const std::string& node) {
    return node != context_.own_name() && has_node(plan.members, node) && has_caught_up(node);
  };
  if (can_lead(plan.wanted_leader)) return plan.wanted_leader;
  if (has_node(plan.members, context_.own_name()) && !context_.node.is_leaving &&
      !wishes_to_leave_) {
    return std::nullopt;
  }
  const auto any = std::ranges::find_if(plan.members, can_lead);
  return any == plan.members.end() ? std::nullopt : std::optional(*any);
}

// It stops only once etcd has answered, since without etcd nobody could take over.
void Leader::hand_over() {
  if (handover_ == Handover::kNone && !is_swapping_ && context_.now() >= next_swap_ &&
      successor()) {
    handover_ = Handover::kAskingEtcd;
    context_.swap(life_, std::nullopt, [this](bool succeeded) {
      handover_ = succeeded ? Handover::kStopping : Handover::kNone;
      next_swap_ = context_.now() + timing::kAfterFailure;
      if (!succeeded) return;
      context_.run(
          context_.changes, life_, [](const Replica& replica) { return replica.stop(); },
          [this](const Result<ReplicaState>& stopped) {
            if (!stopped) {
              ending_ = stopped.error().message;
              return;
            }
            handover_ = Handover::kDraining;
            drain_deadline_ = context_.now() + timing::kDrain;
            note_flushed(stopped->flushed_offset);
          });
    });
  }
  if (handover_ != Handover::kDraining) return;
  const std::optional<std::string> next = successor();
  const bool is_drained =
      log_.recent.empty() && next && feed_of(*next)->progress()->flushed_offset == log_.end_offset;
  if (!is_drained && context_.now() < drain_deadline_) return;
  handover_ = Handover::kSwapping;
  context_.swap(life_, next_epoch(context_.plan()), [this](bool /*succeeded*/) { ending_ = ""; });
}

std::map<std::string, std::uint64_t> Leader::lags() const {
  std::map<std::string, std::uint64_t> lags;
  for (const Feed& feed : feeds_) {
    if (!feed.progress()) continue;
    lags[feed.peer()] =
        log_.commit_offset - std::min(log_.commit_offset, feed.progress()->flushed_offset);
  }
  return lags;
}

}  // namespace sluice::cluster
