#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "engine/cluster/protocol/lane.h"
#include "engine/cluster/protocol/messages.h"

namespace sluice::cluster {

// What all partitions together have sent one peer, or are reading for it, that it has yet to flush.
// That bounds the memory on both sides, and keeps catching up from delaying live runs much.
class SendWindow {
 public:
  enum class Use { kLive, kCatchingUp };

  bool has_room(Use use) const {
    return use == Use::kLive ? live_bytes_ < kLiveBytes : catching_up_bytes_ < kCatchingUpBytes;
  }
  void take(Use use, std::size_t size_bytes) { bytes_for(use) += size_bytes; }
  void give_back(Use use, std::size_t size_bytes) { bytes_for(use) -= size_bytes; }

  // Those that wait to catch up take turns.
  void wait(Life::Watch owner, Task on_room) {
    waiting_.push_back({std::move(owner), std::move(on_room)});
  }
  void wake_waiting();

 private:
  static constexpr std::size_t kLiveBytes = std::size_t{48} << 20;
  static constexpr std::size_t kCatchingUpBytes = std::size_t{4} << 20;

  struct Waiting {
    Life::Watch owner;
    Task on_room;
  };

  std::size_t& bytes_for(Use use) { return use == Use::kLive ? live_bytes_ : catching_up_bytes_; }

  std::size_t live_bytes_ = 0;
  std::size_t catching_up_bytes_ = 0;
  std::deque<Waiting> waiting_;
};

// Which nodes are up. One heartbeat serves all partitions. A peer is up only if it hears this node
// too, so a link that works one way counts as cut at both ends.
class Peers {
 public:
  Peers(Surroundings& surroundings, std::string own_name)
      : surroundings_(surroundings), own_name_(std::move(own_name)) {}

  void set_names(const NodeNames& names);
  bool knows(const std::string& name) const { return peers_.contains(name); }
  // A node is up for itself.
  bool is_up(const std::string& name) const;
  std::size_t count_up(const NodeNames& names) const;
  // It lasts as long as this.
  SendWindow& window(const std::string& name) { return windows_[name]; }

  void take(const std::string& name, const Heartbeat& heartbeat);
  void note_traffic(const std::string& name);
  void note_connected(const std::string& name);
  void note_disconnected(const std::string& name);
  void tick();
  // Whether is_up has changed for any since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }
  void wake_senders();

 private:
  struct Peer {
    std::optional<Uptime> heard_at;
    bool hears_us = false;
    bool is_up = false;
  };

  void beat(const std::string& name, const Peer& peer);
  void judge(Peer& peer);

  Surroundings& surroundings_;
  const std::string own_name_;
  std::map<std::string, Peer> peers_;
  std::map<std::string, SendWindow> windows_;
  Uptime next_beat_{};
  bool has_changed_ = false;
};

}  // namespace sluice::cluster
