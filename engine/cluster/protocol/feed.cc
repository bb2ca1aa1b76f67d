#include "engine/cluster/protocol/feed.h"

#include <algorithm>
#include <utility>

#include "engine/cluster/protocol/timing.h"

namespace sluice::cluster {
namespace {

constexpr std::size_t kParcelBytes = std::size_t{1} << 20;

}  // namespace

Feed::Feed(PartitionContext& context, const LeaderLog& log, std::string peer)
    : context_(context),
      log_(log),
      peer_(std::move(peer)),
      window_(context.node.peers.window(peer_)) {}

bool Feed::has_caught_up() const {
  return progress_ && progress_->is_whole && progress_->flushed_offset >= goal_offset_ &&
         progress_->revision >= context_.seen().revision;
}

bool Feed::is_settled() const {
  if (!context_.node.peers.is_up(peer_)) return true;
  return has_caught_up() && progress_->flushed_offset == log_.end_offset &&
         progress_->commit_offset >= log_.commit_offset;
}

template <typename Predicate>
void Feed::forget_sent(Predicate is_forgotten) {
  std::erase_if(unflushed_, [&](const Sent& sent) {
    if (is_forgotten(sent)) window_.give_back(sent.use, sent.size_bytes);
    return is_forgotten(sent);
  });
}

void Feed::start_over(Session session) {
  session_ = session;
  progress_.reset();
  sent_offset_ = sent_commit_offset_ = 0;
  forget_sent([](const Sent&) { return true; });
  window_.give_back(Use::kCatchingUp, std::exchange(reserved_bytes_, 0));
  reading_.reset();
  reader_.reset();
}

void Feed::review() {
  if (!context_.node.peers.is_up(peer_)) {
    if (session_ != 0) start_over(0);
    due_ = {};
    return;
  }
  if (is_settled()) {
    due_ = context_.now() + timing::kFollowerStall;
  } else if (context_.now() >= due_) {
    ask();
  }
  send_runs();
}

void Feed::ask() {
  if (log_.markers.empty()) return;
  due_ = context_.now() + (progress_ ? Uptime(timing::kFollowerStall) : timing::kRepeat);
  if (session_ == 0) {
    context_.send(peer_, Invite{context_.seen()});
    return;
  }
  context_.send(peer_, Welcome{context_.seen(), session_, log_.markers, log_.end_offset,
                               log_.commit_offset, sent_offset_});
}

void Feed::take(const Join& join) {
  if (join.session != session_) {
    start_over(join.session);
    goal_offset_ = log_.end_offset;
  }
  ask();
}

bool Feed::take(const Progress& progress) {
  if (progress.session != session_ || session_ == 0 || progress.received_offset > log_.end_offset ||
      progress.flushed_offset > progress.received_offset) {
    return false;
  }
  const bool has_flushed_more = !progress_ || progress.flushed_offset > progress_->flushed_offset;
  if (progress_ && progress.flushed_offset < progress_->flushed_offset) return false;
  if (has_flushed_more) due_ = context_.now() + timing::kFollowerStall;
  progress_ = progress;
  sent_offset_ = progress.has_missed_runs ? progress.received_offset
                                          : std::max(sent_offset_, progress.received_offset);
  forget_sent([&](const Sent& sent) {
    return sent.end_offset <= progress.flushed_offset || sent.end_offset > sent_offset_;
  });
  return has_flushed_more;
}

// A follower that the commit point may be waiting for always gets one parcel, or partitions that
// wait to roll could fill each other's windows for good.
bool Feed::may_send(Use use) const {
  return window_.has_room(use) || (unflushed_.empty() && sent_offset_ >= log_.commit_offset);
}

void Feed::send_runs() {
  while (progress_ && !reading_ && sent_offset_ < log_.end_offset) {
    const auto next =
        std::ranges::lower_bound(log_.recent, sent_offset_, {}, &Parcel::first_offset);
    if (next == log_.recent.end() || next->first_offset != sent_offset_) {
      read_from_disk();
      return;
    }
    if (!may_send(Use::kLive)) return;
    send(*next, Use::kLive);
  }
  if (progress_ && !reading_) reader_.reset();
}

void Feed::read_from_disk() {
  if (sent_offset_ >= log_.flushed_offset || context_.now() < next_read_) return;
  reading_.emplace();
  if (!may_send(Use::kCatchingUp)) {
    window_.wait(reading_->watch(), [this] {
      reading_.reset();
      send_runs();
    });
    return;
  }
  reserved_bytes_ = kParcelBytes;
  window_.take(Use::kCatchingUp, reserved_bytes_);
  if (!reader_) reader_ = std::make_shared<ParcelReader>(context_.replica->reader());
  context_.run(
      context_.reads, *reading_,
      [reader = reader_, from = sent_offset_, end = log_.flushed_offset](const Replica&) {
        return reader->read(from, end, kParcelBytes);
      },
      [this](const Result<Parcel>& parcel) {
        reading_.reset();
        window_.give_back(Use::kCatchingUp, std::exchange(reserved_bytes_, 0));
        if (!parcel) {
          next_read_ = context_.now() + timing::kAfterFailure;
          context_.notice(peer_ + " cannot catch up: " + parcel.error().message);
        } else if (parcel->first_offset == sent_offset_) {
          send(*parcel, Use::kCatchingUp);
          window_.wake_waiting();
        } else if (parcel->is_base) {
          reader_.reset();
        }
      });
}

void Feed::send(const Parcel& parcel, Use use) {
  const Session next_session = parcel.is_base ? context_.draw_session() : 0;
  context_.send(
      peer_,
      Runs{session_, parcel.first_offset, parcel.end_offset, log_.commit_offset, next_session},
      parcel.bytes);
  if (parcel.is_base) {
    // The reader goes on only if the follower answers in the new session, and so has the base.
    std::shared_ptr<ParcelReader> reader = std::move(reader_);
    start_over(next_session);
    reader_ = std::move(reader);
    due_ = context_.now() + timing::kFollowerStall;
    return;
  }
  sent_offset_ = parcel.end_offset;
  sent_commit_offset_ = log_.commit_offset;
  unflushed_.push_back({parcel.end_offset, parcel.bytes->size(), use});
  window_.take(use, parcel.bytes->size());
}

void Feed::send_commit() {
  if (!progress_ || sent_commit_offset_ >= log_.commit_offset) return;
  sent_commit_offset_ = log_.commit_offset;
  context_.send(peer_, Commit{session_, log_.commit_offset});
}

}  // namespace sluice::cluster
