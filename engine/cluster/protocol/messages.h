// What nodes say to each other. Any message may be lost, repeated or late. This is a wire format:
// kinds and fields are only ever added at the end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "engine/cluster/records/records.h"
#include "engine/cluster/records/registry.h"

namespace sluice::cluster {

// A register as its sender last saw it, so that news does not have to wait for etcd's watch.
struct Seen {
  static auto fields(auto& self) { return std::tie(self.revision, self.value); }
  Revision revision = 0;
  Register value;
};

// A random number that a follower draws whenever its log may have changed behind the leader's back.
using Session = std::uint64_t;

// The only one that is about no partition.
struct Heartbeat {
  static auto fields(auto& self) { return std::tie(self.hears_you); }
  bool hears_you = false;
};

// From a leader to a replica that it has no session with.
struct Invite {
  static auto fields(auto& self) { return std::tie(self.seen); }
  Seen seen;
};

struct Join {
  static auto fields(auto& self) { return std::tie(self.seen, self.session); }
  Seen seen;
  Session session = 0;
};

// The answer to a Join. It is also how a leader asks where a follower stands.
struct Welcome {
  static auto fields(auto& self) {
    return std::tie(self.seen, self.session, self.markers, self.end_offset, self.commit_offset,
                    self.sent_offset);
  }
  Seen seen;
  Session session = 0;
  std::vector<LogPoint> markers;
  std::uint64_t end_offset = 0;
  std::uint64_t commit_offset = 0;
  std::uint64_t sent_offset = 0;
};

// A parcel, whose bytes are the packet's body.
struct Runs {
  static auto fields(auto& self) {
    return std::tie(self.session, self.first_offset, self.end_offset, self.commit_offset,
                    self.next_session);
  }
  Session session = 0;
  std::uint64_t first_offset = 0;
  std::uint64_t end_offset = 0;
  std::uint64_t commit_offset = 0;
  Session next_session = 0;  // Not 0 for a base, which ends the session.
};

struct Commit {
  static auto fields(auto& self) { return std::tie(self.session, self.offset); }
  Session session = 0;
  std::uint64_t offset = 0;
};

struct Progress {
  static auto fields(auto& self) {
    return std::tie(self.session, self.revision, self.flushed_offset, self.received_offset,
                    self.commit_offset, self.is_whole, self.has_missed_runs);
  }
  Session session = 0;
  Revision revision = 0;
  std::uint64_t flushed_offset = 0;
  std::uint64_t received_offset = 0;
  std::uint64_t commit_offset = 0;
  bool is_whole = false;
  bool has_missed_runs = false;  // It has less than a Welcome says was sent.
};

// From the node that the register names, which will not lead in this epoch.
struct Resigned {
  static auto fields(auto& self) { return std::tie(self.seen); }
  Seen seen;
};

// Asks whether the receiver misses the leader too.
struct Poll {
  static auto fields(auto& self) { return std::tie(self.seen); }
  Seen seen;
};

struct PollAnswer {
  static auto fields(auto& self) { return std::tie(self.seen, self.misses_leader); }
  Seen seen;
  bool misses_leader = false;
};

// Asks the receiver to promise the epoch, and to vote.
struct Fence {
  static auto fields(auto& self) { return std::tie(self.seen); }
  Seen seen;
};

struct Vote {
  static auto fields(auto& self) {
    return std::tie(self.end, self.is_whole, self.is_certain, self.is_willing);
  }
  LogPoint end;
  bool is_whole = false;
  bool is_certain = false;  // Otherwise its end is only a lower bound.
  bool is_willing = false;  // To lead, if another could as well.
};

// For mending.
struct Fetch {
  static auto fields(auto& self) { return std::tie(self.first_offset, self.end_offset); }
  std::uint64_t first_offset = 0;
  std::uint64_t end_offset = 0;
};

// Without a body, retention has removed those offsets. One that cannot give them for another
// reason does not answer.
struct Fetched {
  static auto fields(auto& self) { return std::tie(self.first_offset, self.end_offset); }
  std::uint64_t first_offset = 0;
  std::uint64_t end_offset = 0;
};

// From a follower whose damage cannot be mended: may it give up all that it has? From the leader:
// it may.
struct StartAnew {
  static auto fields(auto& /*self*/) { return std::tuple(); }
};

using Content = std::variant<Heartbeat, Invite, Join, Welcome, Runs, Commit, Progress, Resigned,
                             Poll, PollAnswer, Fence, Vote, Fetch, Fetched, StartAnew>;

struct Message {
  std::uint64_t stream_id = 0;
  std::uint32_t partition = 0;
  std::uint32_t epoch = 0;  // The sender's. Only a Seen is taken from another.
  Content content;
};

std::string encode_message(const Message& message);
// Empty if it is malformed.
std::optional<Message> decode_message(std::string_view head);

// Null if it has none.
const Seen* seen_in(const Content& content);

}  // namespace sluice::cluster
