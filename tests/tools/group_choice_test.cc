// The choice of single active consumers across nodes, with the messages carried by the test.
#include "server/broker/group_choice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sluice::server {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// One group on one partition, over the nodes a, b and c.
class GroupNodes {
 public:
  explicit GroupNodes(std::optional<std::uint32_t> super_stream_partition = {})
      : partition_(super_stream_partition) {
    for (const std::string& name : attendance.up) seats_.emplace(name, sender_of(name));
    elect("a");
  }

  // The earlier leaders do not hear of it, and go on. Nor do the other nodes, unless `tells_all`.
  void elect(const std::string& leader, bool tells_all = true) {
    ++epoch_;
    arbiters_.try_emplace(epoch_, partition_.value_or(0), epoch_, sender_of(leader));
    for (auto& [name, seats] : seats_) {
      if ((tells_all || name == leader) && seats.follow(leader, epoch_)) seats.report();
    }
  }

  std::uint64_t join(const std::string& node) {
    const std::uint64_t id = ++last_id_;
    members[id] = node;
    seats_.at(node).join(id, "group", partition_.has_value(), [this, id](bool is_active) {
      (is_active ? active : stopping).insert(id);
    });
    return id;
  }

  void leave(std::uint64_t id) {
    active.erase(id);
    stopping.erase(id);
    seats_.at(members.extract(id).mapped()).leave(id);
  }

  void step_down(std::uint64_t id) {
    active.erase(id);
    stopping.erase(id);
    seats_.at(members.at(id)).step_down(id);
  }

  // Of the next message from one node to another. Returns false if there is none.
  bool carry(const std::string& from, const std::string& to, bool is_lost = false) {
    std::deque<std::string>& link = links_[{from, to}];
    if (link.empty()) return false;
    const PeerMessage message = decode_peer_message(link.front()).value();
    link.pop_front();
    if (is_lost || !attendance.up.contains(from) || !attendance.up.contains(to)) return true;
    GroupSeats& seats = seats_.at(to);
    if (const auto* report = std::get_if<GroupReport>(&message.body)) {
      arbiters_.at(message.epoch).take(from, *report, attendance);
    } else if (const auto* choice = std::get_if<GroupChoice>(&message.body)) {
      seats.take(message.epoch, *choice);
    } else {
      seats.follow(from, message.epoch);
      seats.report();
    }
    return true;
  }

  // What the servers do every second.
  void remind() {
    for (const auto& [name, seats] : seats_) seats.report();
    for (auto& [epoch, arbiter] : arbiters_) arbiter.review(attendance);
  }

  void settle() {
    remind();
    for (bool is_busy = true; is_busy;) {
      is_busy = false;
      for (const auto& [ends, link] : links_) is_busy |= carry(ends.first, ends.second);
    }
  }

  GroupArbiter::Attendance attendance{.up = {"a", "b", "c"}};
  std::map<std::uint64_t, std::string> members;
  std::set<std::uint64_t> active;  // With those that are stopping.
  std::set<std::uint64_t> stopping;

 private:
  SendGroupMessage sender_of(const std::string& from) {
    return [this, from](const std::string& to, std::uint32_t epoch, PeerMessage::Body body) {
      links_[{from, to}].push_back(encode_peer_message({{}, epoch, std::move(body)}));
    };
  }

  const std::optional<std::uint32_t> partition_;
  std::map<std::string, GroupSeats> seats_;
  std::map<std::uint32_t, GroupArbiter> arbiters_;
  std::map<std::pair<std::string, std::string>, std::deque<std::string>> links_;
  std::uint32_t epoch_ = 0;
  std::uint64_t last_id_ = 0;
};

TEST(GroupChoice, TheOldestMemberIsActiveAndStaysSoUnderANewLeader) {
  GroupNodes nodes;
  const auto first = nodes.join("c");
  nodes.settle();
  const auto second = nodes.join("b");
  nodes.settle();
  nodes.elect("b");
  nodes.settle();
  EXPECT_THAT(nodes.active, ElementsAre(first));
  EXPECT_THAT(nodes.stopping, IsEmpty());
  nodes.leave(first);
  nodes.settle();
  EXPECT_THAT(nodes.active, ElementsAre(second));
}

TEST(GroupChoice, NobodyStartsWhileAMissingNodeMayHaveAnActiveMember) {
  for (const bool has_new_leader : {false, true}) {
    GroupNodes nodes;
    const auto cut_off = nodes.join("c");
    nodes.settle();
    const auto waiting = nodes.join("b");
    nodes.settle();
    nodes.attendance = {.up = {"a", "b"}, .missing = {"c"}};
    if (has_new_leader) nodes.elect("b");
    nodes.settle();
    EXPECT_THAT(nodes.active, ElementsAre(cut_off));
    nodes.leave(cut_off);
    nodes.attendance.missing.clear();
    nodes.settle();
    EXPECT_THAT(nodes.active, ElementsAre(waiting));
  }
}

TEST(GroupChoice, ASuperStreamsPartitionMovesOnlyOnceItsOwnerHasStopped) {
  GroupNodes nodes(1);
  const auto first = nodes.join("b");
  nodes.settle();
  const auto second = nodes.join("c");
  nodes.settle();
  EXPECT_THAT(nodes.active, ElementsAre(first));
  ASSERT_THAT(nodes.stopping, ElementsAre(first));
  nodes.step_down(first);
  nodes.settle();
  EXPECT_THAT(nodes.active, ElementsAre(second));
}

TEST(GroupChoice, LateAndLostMessagesAndRivalLeadersNeverMakeTwoActive) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const auto any_node = [&] { return std::string(1, static_cast<char>('a' + random() % 3)); };
    GroupNodes nodes(seed % 2 == 0 ? std::nullopt : std::optional(seed));
    for (int step = 0; step < 400; ++step) {
      const auto draw = random() % 100;
      if (draw < 5 && nodes.members.size() < 4) {
        nodes.join(any_node());
      } else if (draw < 8 && !nodes.members.empty()) {
        nodes.leave(
            std::next(nodes.members.begin(), static_cast<int>(random() % nodes.members.size()))
                ->first);
      } else if (draw < 15 && !nodes.stopping.empty()) {
        nodes.step_down(*nodes.stopping.begin());
      } else if (draw == 15) {
        nodes.elect(any_node(), false);
      } else if (draw == 16) {
        nodes.remind();
      } else {
        const std::string from = any_node();
        nodes.carry(from, any_node(), draw > 95);
      }
      ASSERT_LE(nodes.active.size(), 1U) << "seed " << seed << ", step " << step;
    }
    for (nodes.settle(); !nodes.stopping.empty(); nodes.settle()) {
      nodes.step_down(*nodes.stopping.begin());
    }
    EXPECT_EQ(nodes.active.size(), nodes.members.empty() ? 0U : 1U) << "seed " << seed;
  }
}

TEST(PeerMessages, OneThatIsCutShortOrClaimsTooMuchIsRefused) {
  for (const PeerMessage::Body& body : std::vector<PeerMessage::Body>{
           Question{.name = "name"}, Answer{}, GroupPoll{},
           GroupReport{.members = {{.group = "group"}}}, GroupChoice{.ids = {1, 2}}}) {
    const std::string bytes = encode_peer_message({{7, 8}, 9, body});
    EXPECT_EQ(encode_peer_message(decode_peer_message(bytes + "later fields").value()), bytes);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_FALSE(decode_peer_message(bytes.substr(0, size)));
    }
    EXPECT_FALSE(decode_peer_message('\x7f' + bytes.substr(1)));
  }
  const GroupChoice crowd{.ids = std::vector<std::uint64_t>(kMaxGroupMembers + 1)};
  EXPECT_FALSE(decode_peer_message(encode_peer_message({.body = crowd})));
}

}  // namespace
}  // namespace sluice::server
