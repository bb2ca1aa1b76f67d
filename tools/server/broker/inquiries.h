#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/broker/catalog.h"
#include "server/broker/peers.h"
#include "server/net/waiting.h"

namespace sluice::server {

// Finds out what is confirmed in a partition. If it is replicated, only its leader knows, and only
// while a majority follows it. Calls then fail with kNotLeader after a few seconds without one.
class Inquiries {
 public:
  template <typename T>
  using Then = std::move_only_function<void(const Result<T>&)>;

  Inquiries(EventLoop& loop, Peers& peers, const Catalog& catalog)
      : loop_(loop), peers_(peers), catalog_(catalog) {}

  // The publisher's last id, or 0, once the batches that it has sent so far are confirmed.
  void find_sequence(const ServedPartition& partition, const std::string& name,
                     Then<std::uint64_t> then);
  void find_offsets(const ServedPartition& partition, Then<OffsetRange> then);
  // Until this node can read all that was confirmed before the call. `then` may come from within.
  void catch_up(const ServedPartition& partition, Then<void> then);

  // A Question or an Answer.
  void take(const std::string& node, const PeerMessage& message);

 private:
  using Answered = std::move_only_function<void(const Answer&)>;

  // A question that several nodes may have been asked.
  struct Asked {
    std::vector<std::string> silent;
    std::size_t wanted_answers = 0;
    Answered then;
    std::unique_ptr<Trigger> deadline;
  };

  void look_up(const ServedPartition& partition, const Question& question, Then<Answer> then);
  void look_up_here(const ServedPartition& partition, const Question& question, Then<Answer> then);
  void ask_leader(const ServedPartition& partition, const Question& question, Patience patience,
                  Then<Answer> then);
  void ask(const ServedPartition& partition, Question question, std::vector<std::string> nodes,
           std::size_t wanted_answers, Answered then);
  void take_answer(const std::string& node, const Answer& answer);
  void answer_as_leader(const ServedPartition& partition, const Question& question, Answered then);
  bool follows(const ServedPartition& partition, const std::string& leader,
               std::uint32_t epoch) const;
  void wait_for_offset(const ServedPartition& partition, std::uint64_t next_offset,
                       Patience patience, Then<void> then);

  EventLoop& loop_;
  Peers& peers_;
  const Catalog& catalog_;
  // Not from 0, or an answer to this node's last process could pass for one to this.
  std::uint64_t last_serial_ =
      static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  std::map<std::uint64_t, Asked> asked_;
};

}  // namespace sluice::server
