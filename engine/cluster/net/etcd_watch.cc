#include "engine/cluster/net/etcd_watch.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/cluster/net/text.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

constexpr std::chrono::milliseconds kFirstWatchPause{50};
constexpr std::chrono::milliseconds kLongestWatchPause{1000};
// A feed has no heartbeat, so its member is asked for the revision this often while it is silent.
constexpr std::chrono::seconds kProbeInterval{2};
// A revision that a feed does not tell of is a change to other keys, or a dead connection. The feed
// is replaced for that at most this often.
constexpr std::chrono::seconds kDoubtInterval{30};

void pause_unless_stopped(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

void EtcdWatch::run(Revision after) {
  told_revision_ = after;
  const Result<Revision> present = probe();  // It also finds a member, and gets a token.
  bool is_current = present && *present >= after;
  for (auto pause = kFirstWatchPause; !stop_.stop_requested(); is_current = false) {
    if ((is_current || list_anew()) && follow()) pause = kFirstWatchPause;
    pause_unless_stopped(pause, stop_);
    pause = std::min(2 * pause, kLongestWatchPause);
  }
}

bool EtcdWatch::list_anew() {
  Result<Listing> listing = etcd_.list("", stop_);
  if (!listing) {
    report(std::unexpected(listing.error()));
    return false;
  }
  if (listing->revision < told_revision_) {
    report(net_error(ErrorCode::kDamaged, "etcd's revision went back from " +
                                              std::to_string(told_revision_) + " to " +
                                              std::to_string(listing->revision) +
                                              ": it was restored, or lost its data"));
  }
  told_revision_ = listing->revision;
  watcher_.on_listing(std::move(*listing));
  return true;
}

bool EtcdWatch::follow() {
  feed_ = {.member = gateway_.chosen_member()};
  const auto on_bytes = [this](std::string_view bytes) {
    feed_.unread += bytes;
    if (feed_.unread.size() > Gateway::kMaxReplyBytes) feed_.fault = "a message is over 64 MiB";
    return !feed_.fault && (!bytes.contains('\n') || take_messages());
  };
  const auto on_wait = [this](std::chrono::milliseconds silence) { return seems_sound(silence); };
  // One revision early: a watch that starts just where etcd has compacted misses the deletions of
  // that revision, with no error.
  const Gateway::Call request{"/v3/watch",
                              json_.watch_request(std::max<Revision>(told_revision_, 1))};
  const std::string ending =
      gateway_.stream(feed_.member, request, {.on_bytes = on_bytes, .on_wait = on_wait}, stop_);
  if (feed_.is_ended_here || stop_.stop_requested()) return feed_.is_created;

  gateway_.give_up_on(feed_.member);
  // Of a feed that broke, the next listing tells whether contact is lost.
  if (!feed_.is_created) {
    report(net_error(ErrorCode::kUnavailable, "cannot watch etcd at " +
                                                  gateway_.url_of(feed_.member) + ": " +
                                                  feed_.fault.value_or(ending)));
  }
  return feed_.is_created;
}

bool EtcdWatch::take_messages() {
  std::string_view rest = feed_.unread;
  for (std::size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    std::optional<WatchMessage> message = json_.parse_watch_message(rest.substr(0, end));
    if (!take(message ? std::move(*message) : WatchMessage{.end = "a message is malformed"})) {
      return false;
    }
    rest.remove_prefix(end + 1);
  }
  feed_.unread = std::string(rest);
  return true;
}

bool EtcdWatch::take(WatchMessage message) {
  if (message.end) {
    feed_.fault = message.end;
    feed_.is_ended_here = message.is_compacted;
    return false;
  }
  feed_.is_created = true;
  feed_.heard_revision = std::max({feed_.heard_revision, message.revision, told_revision_});
  report({});
  std::erase_if(message.changes,
                [&](const Entry& each) { return each.revision <= told_revision_; });
  if (message.changes.empty()) return true;
  told_revision_ = message.changes.back().revision;
  watcher_.on_changes(std::move(message.changes));
  return true;
}

bool EtcdWatch::seems_sound(std::chrono::milliseconds silence) {
  if (gateway_.chosen_member() != feed_.member) {  // Another call has found it dead.
    feed_.is_ended_here = true;
    return false;
  }
  const Time now = std::chrono::steady_clock::now();
  if (silence < kProbeInterval || now < feed_.probed_at + kProbeInterval) return true;
  if (!feed_.is_created) return false;

  const bool is_in_doubt = feed_.probed_revision > feed_.heard_revision && now >= next_doubt_at_;
  if (is_in_doubt) next_doubt_at_ = now + kDoubtInterval;
  const Result<Revision> present = probe();
  feed_.probed_at = std::chrono::steady_clock::now();
  feed_.probed_revision = present.value_or(0);
  if (!present) report(std::unexpected(present.error()));
  feed_.is_ended_here = is_in_doubt || feed_.probed_revision < feed_.heard_revision;
  return !feed_.is_ended_here;
}

Result<Revision> EtcdWatch::probe() {
  const std::string reply =
      SLUICE_TRY(gateway_.call({"/v3/kv/range", json_.probe_request()}, stop_));
  const std::optional<EtcdPage> page = json_.parse_page(reply);
  if (!page) return net_error(ErrorCode::kUnavailable, "etcd's reply is malformed");
  return page->listing.revision;
}

void EtcdWatch::report(const Result<>& contact) {
  const auto code = contact ? std::nullopt : std::optional(contact.error().code);
  if (std::exchange(reported_error_, code) != code && !stop_.stop_requested()) {
    watcher_.on_contact(contact);
  }
}

}  // namespace sluice::cluster
