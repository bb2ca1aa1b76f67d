#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/broker/served_stream.h"
#include "server/net/event_loop.h"
#include "sluice/producer.h"

namespace sluice::server {

// A Producer for the event loop. All publishers with one name share one, on whichever partitions
// and connections they are, since the engine gives a name one handle.
class SharedProducer : public std::enable_shared_from_this<SharedProducer> {
 public:
  using Confirmed = std::move_only_function<void(const Result<Receipt>&)>;
  using Ticket = std::uint64_t;
  enum class Standing {
    kOwner,
    // A later publisher has the name on this partition. If both went on, the ids of one would make
    // the other's messages pass for duplicates.
    kReplaced,
    // A batch has failed. If its publisher went on, sending that again would pass for a duplicate.
    kFailed,
  };

  // The stream must be writable. Without a name, it is a new one.
  static std::shared_ptr<SharedProducer> find(EventLoop& loop,
                                              const std::shared_ptr<ServedStream>& stream,
                                              const std::string& name);

  SharedProducer(EventLoop& loop, std::shared_ptr<ServedStream> stream, std::string name)
      : loop_(loop), stream_(std::move(stream)), name_(std::move(name)) {}
  SharedProducer(const SharedProducer&) = delete;
  SharedProducer& operator=(const SharedProducer&) = delete;
  ~SharedProducer();

  const std::string& name() const { return name_; }

  // Replaces the partition's earlier publishers: for good once this one, or they, use a claim.
  Ticket claim(std::uint32_t partition);
  Standing use_claim(std::uint32_t partition, Ticket ticket);
  void give_up_claim(std::uint32_t partition, Ticket ticket);

  // Never waits, and never calls back from within the call. The caller bounds what is unconfirmed.
  // Leaves `batch` empty.
  void append(Batch& batch, Confirmed on_confirm);
  // Once the batches so far are confirmed.
  void query_marks(std::move_only_function<void(Result<std::vector<ProducerMark>>)> then);

 private:
  struct Waiting {
    Batch batch;
    Confirmed on_confirm;
  };

  void submit_waiting();
  // False if the write budget is spent.
  bool submit(Batch& batch, Confirmed& confirmed);
  void settle(Confirmed& on_confirm, const Result<Receipt>& receipt);
  void begin_work();
  void end_work();

  EventLoop& loop_;
  const std::shared_ptr<ServedStream> stream_;
  const std::string name_;
  std::optional<Producer> producer_;
  bool producer_has_failed_ = false;

  std::map<std::uint32_t, std::vector<Ticket>> claims_;  // The owner is the last.
  Ticket last_ticket_ = 0;
  Ticket last_failed_ticket_ = 0;

  std::deque<Waiting> waiting_;
  std::deque<Confirmed> accepted_;
  std::size_t work_count_ = 0;
  // While there is work, these keep the loop running and this alive.
  std::shared_ptr<void> running_;
  std::shared_ptr<SharedProducer> self_;
};

}  // namespace sluice::server
