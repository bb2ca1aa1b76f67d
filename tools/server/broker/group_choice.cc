#include "server/broker/group_choice.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace sluice::server {

bool GroupSeats::admits(const std::string& group, bool shares_a_super_stream) const {
  return seats_.size() < kMaxGroupMembers &&
         std::ranges::none_of(
             seats_,
             [&](const auto& each) {
               return each.second.group == group &&
                      each.second.shares_a_super_stream != shares_a_super_stream;
             });
}

void GroupSeats::join(MemberId id, std::string group, bool shares_a_super_stream,
                      ConsumerGroup::Announce announce) {
  seats_.emplace(id, Seat{std::move(group), shares_a_super_stream, std::move(announce)});
  report();
}

void GroupSeats::leave(MemberId id) {
  seats_.erase(id);
  report();
}

void GroupSeats::step_down(MemberId id) {
  Seat& seat = seats_.at(id);
  if (seat.state != State::kStopping) return;
  seat.state = State::kStandby;
  obey(seat);
  report();
}

bool GroupSeats::follow(const std::string& leader, std::uint32_t epoch) {
  if (epoch <= epoch_) return false;
  leader_ = leader;
  epoch_ = epoch;
  seen_serial_ = 0;
  for (auto& [id, seat] : seats_) seat.is_chosen = seat.state == State::kActive;
  return true;
}

void GroupSeats::take(std::uint32_t epoch, const GroupChoice& choice) {
  if (epoch != epoch_ || choice.serial <= seen_serial_) return;
  seen_serial_ = choice.serial;
  const std::set<MemberId> chosen(choice.ids.begin(), choice.ids.end());
  for (auto& [id, seat] : seats_) {
    seat.is_chosen = chosen.contains(id);
    obey(seat);
  }
  report();
}

void GroupSeats::obey(Seat& seat) {
  if (seat.state != (seat.is_chosen ? State::kStandby : State::kActive)) return;
  seat.state = seat.is_chosen ? State::kActive : State::kStopping;
  seat.announce(seat.is_chosen);
}

void GroupSeats::report() const {
  if (leader_.empty()) return;
  GroupReport all{.seen_serial = seen_serial_};
  for (const auto& [id, seat] : seats_) {
    all.members.push_back(
        {id, seat.group, seat.shares_a_super_stream, seat.state != State::kStandby});
  }
  send_(leader_, epoch_, std::move(all));
}

void GroupArbiter::take(const std::string& node, GroupReport report, const Attendance& attendance) {
  heard_.insert(node);
  Node& known = nodes_[node];
  const bool has_seen_choice = report.seen_serial >= known.sent_serial;
  Ids chosen;
  Ids may_be_active;
  for (const GroupReport::Member& member : report.members) {
    // Until it is told otherwise, a node goes by what an earlier leader chose.
    if (known.sent_serial == 0 ? member.is_active : known.chosen.contains(member.id)) {
      chosen.insert(member.id);
    }
    if (member.is_active || chosen.contains(member.id) ||
        (!has_seen_choice && known.may_be_active.contains(member.id))) {
      may_be_active.insert(member.id);
    }
  }
  known = {std::move(report.members), known.sent_serial, std::move(chosen),
           std::move(may_be_active)};
  if (known.members.empty()) {
    nodes_.erase(node);
  } else if (!has_seen_choice) {
    tell(node, known);
  }
  choose(attendance);
}

void GroupArbiter::review(const Attendance& attendance) {
  std::erase_if(nodes_, [&](const auto& each) {
    return !attendance.up.contains(each.first) && !attendance.missing.contains(each.first);
  });
  for (const auto& [name, node] : nodes_) send_(name, epoch_, GroupPoll{});
  asked_.clear();
  choose(attendance);
}

void GroupArbiter::choose(const Attendance& attendance) {
  if (!has_heard_all_) {
    for (const std::string& name : attendance.up) {
      if (!heard_.contains(name) && asked_.insert(name).second) send_(name, epoch_, GroupPoll{});
    }
    has_heard_all_ = std::ranges::includes(heard_, attendance.up) &&
                     std::ranges::includes(heard_, attendance.missing);
    if (!has_heard_all_) return;
  }
  std::map<std::string_view, std::vector<Candidate>> groups;
  for (const auto& [name, node] : nodes_) {
    for (const auto& member : node.members) groups[member.group].push_back({&name, &node, &member});
  }
  std::map<std::string, Ids> chosen;
  for (auto& [group, members] : groups) {
    if (const auto one = choose_among(std::move(members), attendance)) {
      chosen[*one->node_name].insert(one->member->id);
    }
  }
  for (auto& [name, node] : nodes_) {
    if (chosen[name] == node.chosen) continue;
    node.chosen = std::move(chosen[name]);
    node.may_be_active.insert(node.chosen.begin(), node.chosen.end());
    node.sent_serial = ++last_serial_;
    tell(name, node);
  }
}

// As a ConsumerGroup chooses, except that a member which is active stays so, even if another node's
// clock makes a newcomer seem older.
std::optional<GroupArbiter::Candidate> GroupArbiter::choose_among(
    std::vector<Candidate> members, const Attendance& attendance) const {
  const auto is_chosen = [](const Candidate& each) {
    return each.node->chosen.contains(each.member->id);
  };
  const auto may_be_active = [](const Candidate& each) {
    return each.node->may_be_active.contains(each.member->id);
  };
  const auto active_count = std::ranges::count_if(members, may_be_active);
  std::erase_if(members,
                [&](const Candidate& each) { return !attendance.up.contains(*each.node_name); });
  if (members.empty()) return std::nullopt;
  std::ranges::stable_sort(members, {}, [](const Candidate& each) { return each.member->id; });
  Candidate wanted = members.front();
  if (wanted.member->shares_a_super_stream) {
    wanted = members[partition_ % members.size()];
  } else if (const auto kept = std::ranges::find_if(members, is_chosen); kept != members.end()) {
    wanted = *kept;
  }
  const bool is_alone = active_count == (may_be_active(wanted) ? 1 : 0);
  return is_chosen(wanted) || is_alone ? std::optional(wanted) : std::nullopt;
}

void GroupArbiter::tell(const std::string& name, const Node& node) const {
  send_(name, epoch_, GroupChoice{node.sent_serial, {node.chosen.begin(), node.chosen.end()}});
}

}  // namespace sluice::server
