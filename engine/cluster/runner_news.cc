// How a Runner follows etcd, and passes on to its host what has changed.
#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <utility>

#include "engine/cluster/failure.h"
#include "engine/cluster/roll_call.h"
#include "engine/cluster/runner.h"
#include "io/support/try.h"

namespace sluice::cluster {

void Runner::watch_etcd(Revision after) {
  Revision watched = after;
  const Etcd::Watcher watcher{
      .on_listing =
          [&](Listing listing) {
            const bool has_gone_back = std::exchange(watched, listing.revision) > listing.revision;
            post([this, has_gone_back, listing = std::move(listing)] {
              if (has_gone_back)
                notice("etcd has gone back to an earlier state, and is not believed");
              take_listing(listing);
            });
          },
      .on_changes =
          [&](std::vector<Entry> changes) {
            if (!changes.empty()) watched = changes.back().revision;
            post(std::bind_front(&Runner::take_changes, this, std::move(changes)));
          },
      .on_contact =
          [this](const Result<>& contact) {
            post(std::bind_front(&Runner::take_contact, this, contact));
          }};
  etcd_->watch(after, watcher, etcd_stop_.get_token());
}

// It cannot wait for the watch instead, since etcd's revision also counts others' keys.
Result<> Runner::refresh() {
  SLUICE_TRY(check_may_wait());
  if (etcd_stop_.stop_requested()) return stopped_failure();
  Listing listing = SLUICE_TRY(etcd_->list("", etcd_stop_.get_token()));
  const Revision revision = listing.revision;
  post([this, listing = std::move(listing)] {
    take_listing(listing);
    publish();
  });
  return views_->wait_until_at(revision);
}

void Runner::take_listing(const Listing& listing) {
  if (has_failed_ || listing.revision <= catalog_.revision) return;
  catalog_ = Catalog::of(listing);
  if (!check_own_name()) return;
  node_->take_listing(listing);
  update_peers();
  for (const Entry& entry : listing.entries) note_roll_call(entry);
  schedule_publishing();
}

void Runner::take_changes(std::vector<Entry> changes) {
  // A refresh may have overtaken them.
  std::erase_if(changes,
                [this](const Entry& entry) { return entry.revision <= catalog_.revision; });
  if (has_failed_ || changes.empty()) return;
  bool has_nodes = false;
  for (const Entry& entry : changes) {
    catalog_.take(entry);
    has_nodes |= entry.key.starts_with(kNodesPrefix);
  }
  if (has_nodes && !check_own_name()) return;
  node_->take_changes(changes);
  if (has_nodes) update_peers();
  for (const Entry& entry : changes) note_roll_call(entry);
  schedule_publishing();
}

// The watch reports a failure only if it is of another kind than the last, so each is news.
void Runner::take_contact(const Result<>& contact) {
  const bool had_contact = std::exchange(reaches_etcd_, contact.has_value());
  if (!contact) {
    notice("no leader can change until etcd is back: " + contact.error().message);
  } else if (!had_contact) {
    notice("etcd is back");
  }
}

bool Runner::check_own_name() {
  const auto own = catalog_.nodes.find(options_.node);
  const bool is_known = own != catalog_.nodes.end();
  if (is_known && own->second.value.start_token == identity_->start_token()) return true;
  has_failed_ = true;
  links_->stop();
  const std::string name = in_quotes(options_.node);
  if (!options_.on_failure) return false;
  options_.on_failure(
      is_known ? Error{ErrorCode::kInUse, "another process has started as the node " + name +
                                              "; give each node a name of its own"}
               : Error{ErrorCode::kNotFound, "etcd no longer knows the node " + name +
                                                 "; it was forgotten, or etcd has lost its data"});
  return false;
}

void Runner::update_peers() {
  NodeNames names;
  std::map<std::string, Links::Peer> peers;
  for (const auto& [name, node] : catalog_.nodes) {
    if (name == options_.node) continue;
    names.push_back(name);
    peers[name] = {node.value.peer_address, node.value.incarnation};
  }
  node_->set_peers(names);
  links_->set_peers(identity_->incarnation(), std::move(peers));
  note_peer_change();
}

void Runner::note_roll_call(const Entry& entry) {
  if (entry.key != kRollCallKey || !entry.value || entry.revision <= last_roll_call_) return;
  last_roll_call_ = entry.revision;
  if (!is_answering_roll_call_) answer_last_roll_call();
}

// One at a time, so that an older answer cannot replace a newer one.
void Runner::answer_last_roll_call() {
  is_answering_roll_call_ = true;
  transact(answer_roll_call(options_.node, {last_roll_call_, node_->report()}),
           [this, call = last_roll_call_](const auto& /*outcome*/) {
             is_answering_roll_call_ = false;
             if (last_roll_call_ != call) answer_last_roll_call();
           });
}

void Runner::note_stream_change(const std::string& name) {
  changed_streams_.insert(name);
  schedule_publishing();
}

void Runner::note_peer_change() {
  have_nodes_changed_ = true;
  schedule_publishing();
}

void Runner::schedule_publishing() {
  constexpr Uptime kInterval = std::chrono::milliseconds(10);
  if (!links_ || std::exchange(is_publishing_scheduled_, true)) return;
  links_->post_after(std::max(last_published_ + kInterval - now(), Uptime{}), [this] {
    is_publishing_scheduled_ = false;
    publish();
  });
}

void Runner::publish() {
  if (has_failed_) return;
  offsets_->client().note_catalog_change();
  std::vector<std::string> changed;
  if (std::exchange(have_nodes_changed_, false)) {
    std::vector<ClusterNode> nodes;
    for (const auto& [name, node] : catalog_.nodes) {
      nodes.push_back({name, node.value.peer_address, node.value.labels,
                       name == options_.node || node_->is_up(name), node.value.is_drained});
    }
    if (views_->set_nodes(std::move(nodes))) changed.emplace_back();
  }
  for (const std::string& name : std::exchange(changed_streams_, {})) {
    std::optional<ClusterStream> described = node_->describe(name);
    Views::StreamView view;
    if (described) view = std::make_shared<const ClusterStream>(*std::move(described));
    if (name == kOffsetsStream) {
      // The host may see how it is replicated, but gets no handle.
      auto shown = view ? std::make_shared<ClusterStream>(*view) : nullptr;
      if (shown) shown->stream.reset();
      views_->set_stream(name, std::move(shown));
      offsets_->set_view(std::move(view));
    } else {
      views_->set_stream(name, std::move(view));
      changed.push_back(name);
    }
  }
  if (!changed.empty()) last_published_ = now();
  if (options_.on_change) std::ranges::for_each(changed, std::cref(options_.on_change));
  views_->set_revision(catalog_.revision);
}

}  // namespace sluice::cluster
