#include "engine/cluster/protocol/partition.h"

#include <utility>

#include "engine/cluster/protocol/timing.h"
#include "io/support/try.h"

namespace sluice::cluster {

Partition::Partition(NodeContext& node, const StreamIdentity& stream, std::uint32_t number,
                     Register first)
    : context_(node, stream, number, std::move(first), [this] { review(); }),
      epoch_(std::make_unique<Epoch>()) {}

Result<> Partition::attach(const Stream& stream) {
  // Turns what the partition does with an event into what the engine calls.
  const auto event = [this](auto handle) {
    return [this, handle, alive = life_.watch(),
            &surroundings = context_.node.surroundings](auto argument) {
      surroundings.post([this, handle, alive, argument = std::move(argument)]() mutable {
        if (alive.expired()) return;
        handle(std::move(argument));
        review();
      });
    };
  };
  const auto on_run = [this](Parcel run) {
    if (epoch_->leader) epoch_->leader->take_run(std::move(run));
  };
  const auto on_flushed = [this](std::uint64_t offset) {
    if (epoch_->leader) epoch_->leader->note_flushed(offset);
    if (epoch_->follower) epoch_->follower->note_flushed(offset);
  };
  const auto on_stopped = [this](const Error& error) {
    note_trouble(error.message);
    end_roles();
  };
  context_.replica = SLUICE_TRY(Replica::attach(
      stream, context_.number, {event(on_run), event(on_flushed), event(on_stopped)}));
  context_.open_stream = stream;
  review();
  return {};
}

void Partition::take(const Seen& seen) {
  if (context_.adopt(seen)) review();
}

void Partition::take(const std::string& peer, const Message& message,
                     const std::shared_ptr<const std::string>& body) {
  const Seen* const seen = seen_in(message.content);
  if (seen != nullptr) take(*seen);
  if (message.epoch == context_.plan().epoch) {
    dispatch(peer, message.content, body);
  } else if (seen != nullptr && seen->revision < context_.seen().revision) {
    context_.send(peer, PollAnswer{context_.seen(), misses_leader()});
  }
  review();
}

void Partition::dispatch(const std::string& peer, const Content& content,
                         const std::shared_ptr<const std::string>& body) {
  Epoch& epoch = *epoch_;
  if (peer == context_.plan().leader) dispatch_from_leader(content, body);
  if (const auto* progress = std::get_if<Progress>(&content)) {
    if (epoch.leader) epoch.leader->take(peer, *progress);
  } else if (const auto* join = std::get_if<Join>(&content)) {
    if (epoch.leader) epoch.leader->take(peer, *join);
  } else if (std::holds_alternative<StartAnew>(content)) {
    if (epoch.leader) epoch.leader->consider_start_anew(peer);
  } else if (std::holds_alternative<Poll>(content)) {
    context_.send(peer, PollAnswer{context_.seen(), misses_leader()});
  } else if (const auto* answer = std::get_if<PollAnswer>(&content)) {
    if (epoch.deposal) epoch.deposal->take(peer, *answer);
  } else if (std::holds_alternative<Fence>(content)) {
    vote_for(peer);
  } else if (const auto* vote = std::get_if<Vote>(&content)) {
    if (epoch.election) epoch.election->take(peer, *vote);
  } else if (const auto* fetch = std::get_if<Fetch>(&content)) {
    // One that is out of touch may have records that a recovery has given up.
    if (is_in_touch() && context_.reads.is_idle()) serve_fetch(context_, epoch.life, peer, *fetch);
  } else if (const auto* fetched = std::get_if<Fetched>(&content)) {
    if (epoch.repair) epoch.repair->take(*fetched, body);
  }
}

void Partition::dispatch_from_leader(const Content& content,
                                     const std::shared_ptr<const std::string>& body) {
  epoch_->leader_has_resigned |= std::holds_alternative<Resigned>(content);
  if (!epoch_->follower) return;
  if (std::holds_alternative<StartAnew>(content) &&
      std::exchange(epoch_->wants_to_start_anew, false)) {
    give_up_replica();
    clear(/*is_needed=*/true);
    return;
  }
  Follower& follower = *epoch_->follower;
  if (const auto* runs = std::get_if<Runs>(&content)) follower.take(*runs, body);
  if (const auto* commit = std::get_if<Commit>(&content)) follower.take(*commit);
  if (const auto* welcome = std::get_if<Welcome>(&content)) follower.take(*welcome);
  if (const auto* invite = std::get_if<Invite>(&content)) follower.take(*invite);
}

void Partition::review() {
  if (epoch_->number != context_.plan().epoch) begin_epoch();
  review_holding();
  review_leader();
  review_follower();
  review_election();
  review_repair();
  publish();
  due_ = is_settled() ? context_.now() + timing::kIdleReview : Uptime();
}

bool Partition::is_settled() const {
  const Epoch& epoch = *epoch_;
  if (epoch.repair || epoch.deposal || epoch.election) return false;
  if (epoch.leader) return epoch.leader->is_settled();
  return epoch.follower ? epoch.follower->is_settled()
                        : !context_.plan().is_held_by(context_.own_name());
}

void Partition::begin_epoch() {
  began_epoch_ = epoch_->leader || (epoch_->deposal && epoch_->deposal->has_tried());
  if (epoch_->leader) unwilling_until_ = context_.now() + timing::kAfterFailure;
  end_roles();
  epoch_ = std::make_unique<Epoch>();
  epoch_->number = context_.plan().epoch;
}

void Partition::end_roles() {
  epoch_->repair.reset();
  epoch_->follower.reset();
  if (!epoch_->leader) return;
  epoch_->leader.reset();
  // This fails the appends that are waiting, even if the promise cannot be written.
  context_.run(
      context_.changes, life_,
      [epoch = context_.plan().epoch](const Replica& replica) { return replica.promise(epoch); },
      [](const Result<ReplicaState>& /*promised*/) {});
}

void Partition::note_trouble(const std::string& what) {
  context_.notice(what);
  troubled_until_ = context_.now() + timing::kAfterFailure;
  unwilling_until_ = context_.now() + timing::kWithoutProgress;
}

bool Partition::is_in_touch() const {
  return (epoch_->leader && epoch_->leader->is_serving()) ||
         (epoch_->follower && epoch_->follower->is_in_step() && !misses_leader());
}

bool Partition::misses_leader() const {
  const std::string& leader = context_.plan().leader;
  if (leader == context_.own_name()) return !epoch_->leader;
  return epoch_->leader_has_resigned || !context_.node.peers.is_up(leader);
}

void Partition::review_holding() {
  const bool is_held = context_.plan().is_held_by(context_.own_name());
  if (!is_held && state_) give_up_replica();
  if (!context_.replica || state_ || is_changing_holding_ || is_troubled()) return;
  if (is_held) {
    enroll();
  } else if (may_have_leftovers_) {
    clear(/*is_needed=*/false);
  }
}

void Partition::give_up_replica() {
  end_roles();
  state_.reset();
  was_current_at_.reset();
}

// A replica that is new here may have promised anything up to the register's epoch, and once the
// partition has had a leader, may have been counted on for records.
void Partition::enroll() {
  is_changing_holding_ = may_have_leftovers_ = true;
  const auto check = [owner = context_.node.setup.incarnation,
                      plan = context_.plan()](const Replica& replica) -> Result<ReplicaState> {
    ReplicaState state = SLUICE_TRY(replica.stop());
    if (state.promised_epoch > plan.epoch) {
      return std::unexpected(Error{ErrorCode::kConflict,
                                   "its replica is from an epoch that etcd does not know of; move "
                                   "the stream's directory away"});
    }
    if (plan.was_recovered_without(state.promised_epoch)) state = SLUICE_TRY(replica.clear());
    return state.owner == owner ? state : replica.enroll(owner, plan.epoch, !plan.has_been_led);
  };
  context_.run(context_.changes, life_, check, [this](Result<ReplicaState> state) {
    is_changing_holding_ = false;
    if (!state) {
      note_trouble(state.error().message);
      return;
    }
    state_ = *std::move(state);
    for (const std::string& asker : std::exchange(epoch_->awaiting_vote, {})) vote_for(asker);
  });
}

// A promise that is ahead of the register means that etcd has gone back, and cannot be believed.
void Partition::clear(bool is_needed) {
  is_changing_holding_ = true;
  const auto remove = [stream = *context_.open_stream, number = context_.number,
                       epoch = context_.plan().epoch,
                       is_needed](const Replica& replica) -> Result<> {
    const OffsetRange offsets = SLUICE_TRY(stream.offsets(number));
    if (!is_needed && offsets.first == offsets.next) return {};
    const ReplicaState state = SLUICE_TRY(replica.stop());
    if (state.promised_epoch <= epoch) SLUICE_TRY(replica.clear());
    return {};
  };
  context_.run(context_.changes, life_, remove, [this](const Result<>& removed) {
    is_changing_holding_ = false;
    may_have_leftovers_ = !removed;
    if (!removed) note_trouble(removed.error().message);
  });
}

// It leads only on a vote that this process gave, so never twice in one epoch.
void Partition::review_leader() {
  Epoch& epoch = *epoch_;
  const Register& plan = context_.plan();
  if (plan.leader != context_.own_name()) return;
  if (state_ && epoch.vote && !std::exchange(epoch.has_led, true)) {
    epoch.leader.emplace(context_, *state_);
  }
  if (epoch.leader) epoch.leader->review();
  if (epoch.leader && epoch.leader->ending()) {
    if (const std::string& why = *epoch.leader->ending(); !why.empty()) {
      context_.notice("this node stops leading: " + why);
    }
    unwilling_until_ = context_.now() + timing::kWithoutProgress;
    end_roles();
  }
  if (epoch.leader || context_.now() < epoch.next_resignation) return;
  epoch.has_led = true;
  epoch.next_resignation = context_.now() + timing::kRepeat;
  for (const std::string& member : plan.members) {
    if (member != context_.own_name() && context_.node.peers.is_up(member)) {
      context_.send(member, Resigned{context_.seen()});
    }
  }
}

void Partition::review_follower() {
  Epoch& epoch = *epoch_;
  const std::string& leader = context_.plan().leader;
  if (epoch.follower && epoch.follower->failure()) {
    note_trouble(epoch.follower->failure()->message);
    end_roles();
  }
  if (!state_ || leader.empty() || leader == context_.own_name() || is_troubled()) return;
  if (!epoch.follower) epoch.follower.emplace(context_, *state_);
  epoch.follower->review();
}

void Partition::review_election() {
  Epoch& epoch = *epoch_;
  const Register& plan = context_.plan();
  const bool is_member = has_node(plan.members, context_.own_name());
  if (is_member && plan.leader.empty()) {
    if (!epoch.election) {
      epoch.election.emplace(context_, !began_epoch_, [this] { vote_for(context_.own_name()); });
    }
    if (state_ || is_troubled()) epoch.election->review();
    return;
  }
  epoch.election.reset();
  if (!is_member || !misses_leader() || context_.node.is_leaving) {
    epoch.deposal.reset();
    return;
  }
  if (!epoch.deposal) epoch.deposal.emplace(context_);
  if (state_ && !is_troubled()) epoch.deposal->review();
}

void Partition::vote_for(const std::string& asker) {
  Epoch& epoch = *epoch_;
  if (!context_.plan().leader.empty() || !has_node(context_.plan().members, context_.own_name())) {
    return;
  }
  if (!has_node(epoch.awaiting_vote, asker)) epoch.awaiting_vote.push_back(asker);
  if (epoch.vote) {
    send_votes();
    return;
  }
  if (!state_ || is_troubled() || std::exchange(epoch.is_promising, true)) return;
  const auto on_promised = [this](Result<ReplicaState> state) {
    epoch_->is_promising = false;
    if (!state) note_trouble(state.error().message);
    if (!state || !state_) return;
    state_ = *std::move(state);
    epoch_->vote = {state_->end(), state_->is_whole, !state_->has_cut_torn_tail,
                    !context_.node.is_leaving && context_.now() >= unwilling_until_};
    send_votes();
  };
  context_.run(
      context_.changes, epoch.life,
      [number = epoch.number](const Replica& replica) { return replica.promise(number); },
      on_promised);
}

void Partition::send_votes() {
  Epoch& epoch = *epoch_;
  for (const std::string& asker : std::exchange(epoch.awaiting_vote, {})) {
    if (asker != context_.own_name()) {
      context_.send(asker, *epoch.vote);
    } else if (epoch.election) {
      epoch.election->take(asker, *epoch.vote);
    }
  }
}

void Partition::review_repair() {
  Epoch& epoch = *epoch_;
  if (!epoch.repair) {
    if (!is_in_touch() || context_.now() < next_repair_) return;
    const std::optional<std::uint64_t> offset = context_.replica->damaged_offset();
    if (!offset) return;
    epoch.repair.emplace(context_, *offset);
  }
  epoch.repair->review();
  if (!epoch.repair->outcome()) return;
  const Result<> outcome = *epoch.repair->outcome();
  epoch.repair.reset();
  if (outcome) return;
  next_repair_ = context_.now() + timing::kRepeat;
  if (outcome.error().code == ErrorCode::kUnavailable) return;
  next_repair_ = context_.now() + timing::kStale;
  context_.notice(outcome.error().message);
  if (outcome.error().code != ErrorCode::kUnsupported) return;
  if (!epoch.leader) {
    epoch.wants_to_start_anew = true;
    context_.send(context_.plan().leader, StartAnew{});
  } else if (context_.now() >= next_wish_to_leave_) {
    next_wish_to_leave_ = context_.now() + timing::kBetweenDamagedLeads;
    epoch.leader->wish_to_leave();
  }
}

void Partition::publish() {
  const Epoch& epoch = *epoch_;
  const Uptime now = context_.now();
  const bool is_led_here = epoch.leader && epoch.leader->is_serving();
  if (is_led_here || (is_in_touch() && epoch.follower->has_caught_up())) was_current_at_ = now;
  const Appearance appearance{
      .has_leader = context_.plan().leader == context_.own_name() ? is_led_here : !misses_leader(),
      .is_led_here = is_led_here,
      .is_readable_here = was_current_at_ && now - *was_current_at_ < timing::kStale};
  bool has_changed = std::exchange(appearance_, appearance) != appearance;
  if (now >= next_lags_ || has_changed ||
      (is_led_here && lags_.size() != epoch.leader->followers())) {
    next_lags_ = now + timing::kIdleReview;
    auto lags = is_led_here ? epoch.leader->lags() : decltype(lags_)();
    has_changed |= lags != lags_;
    lags_ = std::move(lags);
  }
  if (has_changed) context_.node.surroundings.note_stream_change(context_.stream.name);
}

bool Partition::has_lead_to_hand_over() const {
  const NodeNames& members = context_.plan().members;
  const bool is_electing = epoch_->election && began_epoch_;
  return (epoch_->leader || is_electing) &&
         context_.node.peers.count_up(members) > majority_of(members);
}

ClusterPartition Partition::describe() const {
  const Register& plan = context_.plan();
  return {.epoch = plan.epoch,
          .leader = appearance_.has_leader ? plan.leader : "",
          .members = plan.members,
          .next_members = plan.next_members,
          .is_led_here = appearance_.is_led_here,
          .is_readable_here = appearance_.is_readable_here,
          .lags = lags_};
}

std::optional<ReplicaReport> Partition::report() const {
  if (!state_) return std::nullopt;
  LogPoint end = state_->end();
  if (epoch_->follower && epoch_->follower->has_caught_up()) end.epoch = epoch_->number;
  return ReplicaReport{context_.stream.id,       context_.number,  end,
                       state_->committed_offset, state_->is_whole, is_in_touch(),
                       appearance_.is_led_here};
}

}  // namespace sluice::cluster
