#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "serve/connection.h"
#include "serve/read_scheduler.h"
#include "serve/served_stream.h"
#include "serve/wire/message.h"
#include "sluice/reader.h"

namespace sluice::serve {

// Delivers one partition's records as chunks, as far as its credit and its connection allow.
class Subscription : public std::enable_shared_from_this<Subscription> {
 public:
  struct Setup {
    std::uint8_t id = 0;
    Place place;
    Filter filter;
    amqp::Dialect dialect = amqp::Dialect::kStandard;
    bool deliver_v2 = false;
    std::size_t max_frame_bytes = 0;
    // Its records cannot be read, and it has stopped.
    std::function<void(const Error&)> on_failure;
  };

  // It must be stopped before the connection is destroyed.
  Subscription(EventLoop& loop, ReadScheduler& scheduler, Connection& connection, Setup setup)
      : loop_(loop), scheduler_(scheduler), connection_(connection), setup_(std::move(setup)) {}

  const Place& place() const { return setup_.place; }
  // Of the next record to deliver. Empty while it is stopped.
  const std::optional<Position>& position() const { return position_; }

  void start(const Position& position);
  // Keeps its credit.
  void stop();
  void add_credit(std::uint16_t credit);

  // For the scheduler: sends a little, and queues again if there is more.
  void take_turn();
  // Lets go of its reader and its slice.
  void park();

 private:
  enum class Awaiting { kNothing, kDevice, kRecords };

  void wake(bool first = false);
  void wait_for_room();
  Result<> open_reader();
  // Tries to get records into `unsent_`.
  void fetch();
  void fetch_on_lane();
  void take(Result<Slice> slice);
  void on_readable();
  void encode_some();
  // False if it ended because it is full.
  bool encode_chunk(std::string& out, std::size_t max_bytes);
  void send_encoded();

  EventLoop& loop_;
  ReadScheduler& scheduler_;
  Connection& connection_;
  const Setup setup_;
  std::uint64_t credit_ = 0;
  bool queued_ = false;
  bool waiting_for_room_ = false;
  bool waiting_for_lane_ = false;

  std::optional<Position> position_;   // After what is encoded.
  std::shared_ptr<Reader> reader_;     // Shared with a step on the lane.
  std::unique_ptr<Trigger> readable_;  // After `reader_`, whose descriptor it borrows.
  Awaiting awaiting_ = Awaiting::kNothing;
  Slice slice_;
  std::span<const RecordView> unsent_;
  // Frames that await credit. A filter makes many small chunks of one slice, which take far less
  // memory here than the slice does.
  std::string encoded_;
  std::size_t encoded_sent_bytes_ = 0;
  StoredMessage stored_;
};

}  // namespace sluice::serve
