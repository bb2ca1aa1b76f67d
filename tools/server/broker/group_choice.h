// The two sides of choosing single active consumers on a replicated partition. Neither does I/O or
// reads a clock. Each message has a whole state, so one that is lost is made good by the next.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/broker/consumer_group.h"
#include "server/broker/peer_messages.h"

namespace sluice::server {

// It must not call back.
using SendGroupMessage =
    std::function<void(const std::string& node, std::uint32_t epoch, PeerMessage::Body body)>;

// One node's members of all the groups on a partition.
class GroupSeats {
 public:
  using MemberId = ConsumerGroup::MemberId;

  explicit GroupSeats(SendGroupMessage send) : send_(std::move(send)) {}

  bool empty() const { return seats_.empty(); }
  bool admits(const std::string& group, bool shares_a_super_stream) const;

  // `id` is above all earlier ones.
  void join(MemberId id, std::string group, bool shares_a_super_stream,
            ConsumerGroup::Announce announce);
  void leave(MemberId id);
  void step_down(MemberId id);

  // From now on, only this leader is obeyed. Returns false, and does nothing, if it is no later
  // than the last. Members stay as they are until it has chosen.
  bool follow(const std::string& leader, std::uint32_t epoch);
  void take(std::uint32_t epoch, const GroupChoice& choice);
  void report() const;

 private:
  enum class State { kStandby, kActive, kStopping };
  struct Seat {
    std::string group;
    bool shares_a_super_stream = false;
    ConsumerGroup::Announce announce;
    State state = State::kStandby;
    bool is_chosen = false;
  };

  static void obey(Seat& seat);

  SendGroupMessage send_;
  std::map<MemberId, Seat> seats_;
  std::string leader_;
  std::uint32_t epoch_ = 0;
  std::uint64_t seen_serial_ = 0;
};

// The leader's side, for one epoch. It tells a member to start only when no other of its group can
// be active.
class GroupArbiter {
 public:
  struct Attendance {
    std::set<std::string> up;
    // Down, but not for so long that their members must have stopped.
    std::set<std::string> missing;
  };

  GroupArbiter(std::uint32_t partition, std::uint32_t epoch, SendGroupMessage send)
      : partition_(partition), epoch_(epoch), send_(std::move(send)) {}

  std::uint32_t epoch() const { return epoch_; }
  // It has nothing to do until a report comes.
  bool is_idle() const { return has_heard_all_ && nodes_.empty(); }

  void take(const std::string& node, GroupReport report, const Attendance& attendance);
  // When the attendance has changed, and now and then, since messages can be lost.
  void review(const Attendance& attendance);

 private:
  using Ids = std::set<std::uint64_t>;
  struct Node {
    std::vector<GroupReport::Member> members;
    std::uint64_t sent_serial = 0;
    Ids chosen;
    Ids may_be_active;
  };
  struct Candidate {
    const std::string* node_name = nullptr;
    const Node* node = nullptr;
    const GroupReport::Member* member = nullptr;
  };

  void choose(const Attendance& attendance);
  std::optional<Candidate> choose_among(std::vector<Candidate> members,
                                        const Attendance& attendance) const;
  void tell(const std::string& name, const Node& node) const;

  std::uint32_t partition_;
  std::uint32_t epoch_;
  SendGroupMessage send_;
  std::map<std::string, Node> nodes_;  // Those with members.
  std::set<std::string> asked_;
  std::set<std::string> heard_;
  bool has_heard_all_ = false;
  std::uint64_t last_serial_ = 0;
};

}  // namespace sluice::server
