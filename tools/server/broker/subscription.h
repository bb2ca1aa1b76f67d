#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "server/broker/broker.h"
#include "server/broker/feed.h"

namespace sluice::server {

// Takes one client through one partition, in the turns that the ReadScheduler gives it. A protocol
// derives from it to send the chunks, and says when the client can take more.
class Subscription : public std::enable_shared_from_this<Subscription> {
 public:
  // Told that its records cannot be read, and that it has stopped.
  using OnFailure = std::function<void(const Error&)>;

  Subscription(Broker& broker, ServedPartition partition, PieceReader::Recipe recipe,
               OnFailure on_failure);
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  virtual ~Subscription() { partition_.stream->subscriptions.erase(this); }

  const ServedPartition& partition() const { return partition_; }
  // Of the next record to send. Empty while it is stopped.
  const std::optional<Position>& position() const { return position_; }

  // `is_bare_offset` says that the client resumes by an offset alone, which does not tell when it
  // read the records before it.
  void start(const Position& position, bool is_bare_offset);
  void stop();
  // Goes on from where it is, with the handle that its stream has now.
  void reopen();

  // For the scheduler: sends a little, and queues again if there is more.
  void take_turn();

 protected:
  // To be called when can_send() may have come to be true.
  void wake(bool first = false);

 private:
  class Wait;

  // It may set about making that true.
  virtual bool can_send() = 0;
  virtual void send(std::string_view chunk) = 0;

  void wait_for_archive(const Error& error);
  void let_go();
  void send_from_piece();
  void take_news();

  Broker& broker_;
  const ServedPartition partition_;
  const PieceReader::Recipe recipe_;
  const OnFailure on_failure_;
  bool queued_ = false;

  std::optional<Position> position_;
  bool is_bare_offset_ = false;  // Until a reader has had its say on missed deletions.
  // Compaction has dropped tombstones that the client had yet to come to, and it has not been told.
  bool has_missed_deletions_ = false;
  bool has_logged_loss_ = false;
  std::shared_ptr<Feed> feed_;
  std::shared_ptr<Wait> wait_;          // While the feed owes it a piece.
  std::shared_ptr<const Piece> piece_;  // It covers the position.
  std::unique_ptr<Trigger> retry_;      // Once the archive has failed it.
};

}  // namespace sluice::server
