#include "engine/cluster/protocol/peers.h"

#include <algorithm>

#include "engine/cluster/protocol/timing.h"

namespace sluice::cluster {

void SendWindow::wake_waiting() {
  while (!waiting_.empty() && has_room(Use::kCatchingUp)) {
    Waiting first = std::move(waiting_.front());
    waiting_.pop_front();
    if (!first.owner.expired()) first.on_room();
  }
}

void Peers::set_names(const NodeNames& names) {
  has_changed_ |=
      std::erase_if(peers_, [&](const auto& each) { return !has_node(names, each.first); }) > 0;
  for (const std::string& name : names) {
    if (name != own_name_) peers_.try_emplace(name);
  }
}

bool Peers::is_up(const std::string& name) const {
  const auto found = peers_.find(name);
  return found == peers_.end() ? name == own_name_ : found->second.is_up;
}

std::size_t Peers::count_up(const NodeNames& names) const {
  return std::ranges::count_if(names, [&](const std::string& name) { return is_up(name); });
}

void Peers::take(const std::string& name, const Heartbeat& heartbeat) {
  Peer& peer = peers_.at(name);
  peer.hears_us = heartbeat.hears_you;
  judge(peer);
}

void Peers::note_traffic(const std::string& name) {
  const auto found = peers_.find(name);
  if (found == peers_.end()) return;
  if (!std::exchange(found->second.heard_at, surroundings_.now())) beat(name, found->second);
}

void Peers::note_connected(const std::string& name) {
  if (const auto found = peers_.find(name); found != peers_.end()) beat(name, found->second);
}

void Peers::note_disconnected(const std::string& name) {
  const auto found = peers_.find(name);
  if (found == peers_.end()) return;
  found->second.heard_at.reset();
  judge(found->second);
}

void Peers::tick() {
  const Uptime now = surroundings_.now();
  const bool is_time_to_beat = now >= next_beat_;
  if (is_time_to_beat) next_beat_ = now + timing::kHeartbeat;
  for (auto& [name, peer] : peers_) {
    if (peer.heard_at && now - *peer.heard_at >= timing::kSilence) peer.heard_at.reset();
    judge(peer);
    if (is_time_to_beat) beat(name, peer);
  }
}

void Peers::wake_senders() {
  for (auto& [name, window] : windows_) window.wake_waiting();
}

void Peers::beat(const std::string& name, const Peer& peer) {
  surroundings_.send(name, {encode_message({.content = Heartbeat{peer.heard_at.has_value()}})});
}

void Peers::judge(Peer& peer) {
  peer.hears_us &= peer.heard_at.has_value();
  has_changed_ |= std::exchange(peer.is_up, peer.hears_us) != peer.hears_us;
}

}  // namespace sluice::cluster
