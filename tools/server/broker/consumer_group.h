#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace sluice::server {

// The single-active-consumer subscriptions that share a name on one partition. One is never told
// to start before the last has stepped down or left.
class ConsumerGroup {
 public:
  using MemberId = std::uint64_t;
  // Tells a member to start or to stop. It must not call the group.
  using Announce = std::function<void(bool active)>;

  // With a super stream's `partition`, the members take the partitions in turn. Without, the
  // oldest member is active.
  explicit ConsumerGroup(std::optional<std::uint32_t> partition) : partition_(partition) {}

  bool shares_a_super_stream() const { return partition_.has_value(); }
  bool empty() const { return members_.empty(); }

  MemberId join(Announce announce) {
    members_.push_back({++last_id_, std::move(announce)});
    rebalance();
    return last_id_;
  }

  void leave(MemberId id) {
    std::erase_if(members_, [&](const Member& member) { return member.id == id; });
    step_down(id);
  }

  void step_down(MemberId id) {
    if (active_ == id) {
      active_.reset();
      asked_to_stop_ = false;
    }
    rebalance();
  }

 private:
  struct Member {
    MemberId id = 0;
    Announce announce;
  };

  void rebalance() {
    if (members_.empty() || asked_to_stop_) return;
    const Member& wanted = members_[partition_.value_or(0) % members_.size()];
    if (!active_) {
      active_ = wanted.id;
      wanted.announce(true);
    } else if (active_ != wanted.id) {
      asked_to_stop_ = true;
      std::ranges::find(members_, *active_, &Member::id)->announce(false);
    }
  }

  std::optional<std::uint32_t> partition_;
  std::vector<Member> members_;  // Oldest first.
  MemberId last_id_ = 0;
  std::optional<MemberId> active_;
  bool asked_to_stop_ = false;
};

}  // namespace sluice::server
