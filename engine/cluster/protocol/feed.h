#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/cluster/protocol/partition_context.h"

namespace sluice::cluster {

// A leader's log, as its feeds see it.
struct LeaderLog {
  std::vector<LogPoint> markers;  // Empty until its own is durable.
  std::uint64_t end_offset = 0;
  std::uint64_t flushed_offset = 0;
  std::uint64_t commit_offset = 0;
  // Every run that is not yet both flushed and committed. The others are read from the disk.
  std::deque<Parcel> recent;
};

// What a leader sends one follower, and knows of it.
class Feed {
 public:
  Feed(PartitionContext& context, const LeaderLog& log, std::string peer);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed() { start_over(0); }

  const std::string& peer() const { return peer_; }
  // Empty unless its log is known to be the start of the leader's.
  const std::optional<Progress>& progress() const { return progress_; }
  // It is whole, has had all that the leader had when it joined, and knows the present register.
  bool has_caught_up() const;
  bool is_copying() const { return reader_ != nullptr; }
  bool is_settled() const;

  void review();
  void take(const Join& join);
  // True if it has flushed more.
  bool take(const Progress& progress);
  void send_runs();
  void send_commit();
  // At the next review.
  void ask_now() { due_ = {}; }

 private:
  using Use = SendWindow::Use;

  struct Sent {
    std::uint64_t end_offset = 0;
    std::size_t size_bytes = 0;
    Use use = Use::kLive;
  };

  void start_over(Session session);
  void ask();
  bool may_send(Use use) const;
  void read_from_disk();
  void send(const Parcel& parcel, Use use);
  template <typename Predicate>
  void forget_sent(Predicate is_forgotten);

  PartitionContext& context_;
  const LeaderLog& log_;
  const std::string peer_;
  SendWindow& window_;

  Session session_ = 0;  // 0 if there is none.
  std::optional<Progress> progress_;
  Uptime due_{};
  std::uint64_t goal_offset_ = 0;
  std::uint64_t sent_offset_ = 0;
  std::uint64_t sent_commit_offset_ = 0;
  std::deque<Sent> unflushed_;

  std::shared_ptr<ParcelReader> reader_;
  std::optional<Life> reading_;  // While a read is under way, or waits for room.
  std::size_t reserved_bytes_ = 0;
  Uptime next_read_{};
};

}  // namespace sluice::cluster
