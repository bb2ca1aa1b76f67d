#pragma once

#include <memory>
#include <optional>
#include <span>

#include "server/broker/broker.h"
#include "server/broker/selection.h"
#include "sluice/reader.h"

namespace sluice::server {

// Reads one partition for one client, in the turns that the ReadScheduler gives it. A protocol
// derives from it to send the records, and says when the client can take more.
class Subscription : public std::enable_shared_from_this<Subscription> {
 public:
  // Told that its records cannot be read, and that it has stopped.
  using OnFailure = std::function<void(const Error&)>;

  // It must be stopped before it is destroyed.
  Subscription(Broker& broker, ServedPartition partition, Selection selection, OnFailure on_failure)
      : broker_(broker),
        partition_(std::move(partition)),
        selection_(std::move(selection)),
        on_failure_(std::move(on_failure)) {
    partition_.stream->subscriptions.insert(this);
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  virtual ~Subscription() { partition_.stream->subscriptions.erase(this); }

  const ServedPartition& partition() const { return partition_; }
  // Of the next record to take. Empty while it is stopped.
  const std::optional<Position>& position() const { return position_; }

  // `is_bare_offset` says that the client resumes by an offset alone, which does not tell when it
  // read the records before it.
  void start(const Position& position, bool is_bare_offset);
  void stop();
  // Goes on from where it is, with the handle that its stream has now.
  void reopen();

  // For the scheduler: sends a little, and queues again if there is more.
  void take_turn();
  // Lets go of its reader and its slice.
  void park();

 protected:
  // To be called when can_send() may have come to be true.
  void wake(bool first = false);
  // The next records to send, if there are any yet. They last until pass_records().
  std::span<const RecordView> fetch_records();
  // Moves past the first `count` of those.
  void pass_records(std::size_t count);
  // Whether compaction has dropped tombstones that the client had yet to come to, and the client
  // has not been told.
  bool has_missed_deletions() const { return has_missed_deletions_; }
  void note_client_is_told() { has_missed_deletions_ = false; }

 private:
  enum class Awaiting { kNothing, kDevice, kRecords };

  virtual bool can_send() const = 0;
  virtual void send_some() = 0;
  // Whether it has passed records that it has yet to send, which discard_held() forgets.
  virtual bool holds_records() const = 0;
  virtual void discard_held() = 0;

  Result<> open_reader();
  // Tries to get records into `unsent_`.
  void fetch();
  void fetch_on_lane();
  void take(Result<Slice> slice);
  void take_news();
  void on_readable();

  Broker& broker_;
  const ServedPartition partition_;
  const Selection selection_;
  const OnFailure on_failure_;
  bool queued_ = false;
  bool waiting_for_lane_ = false;

  std::optional<Position> position_;
  bool is_bare_offset_ = false;        // Until the reader has had its say on missed deletions.
  std::shared_ptr<Reader> reader_;     // Shared with a step on the lane.
  std::unique_ptr<Trigger> readable_;  // After `reader_`, whose descriptor it borrows.
  Awaiting awaiting_ = Awaiting::kNothing;
  Slice slice_;
  std::span<const RecordView> unsent_;
  bool has_missed_deletions_ = false;
  bool has_logged_loss_ = false;
};

}  // namespace sluice::server
