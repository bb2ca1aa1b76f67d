#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "server/broker/subscription.h"
#include "server/message/stored_message.h"
#include "server/net/connection.h"

namespace sluice::server::rabbit_stream {

// Delivers a subscription's records as chunks, as far as its credit and its connection allow.
class ChunkSender final : public Subscription {
 public:
  struct Setup {
    std::uint8_t id = 0;
    amqp::Dialect dialect = amqp::Dialect::kStandard;
    bool deliver_v2 = false;
    std::size_t max_frame_bytes = 0;
  };

  // It must be stopped before the connection is destroyed.
  ChunkSender(Broker& broker, ServedPartition partition, Selection selection, OnFailure on_failure,
              Connection& connection, Setup setup)
      : Subscription(broker, std::move(partition), std::move(selection), std::move(on_failure)),
        connection_(connection),
        setup_(setup) {}

  // Credit outlasts stop().
  void add_credit(std::uint16_t credit);

 private:
  bool can_send() const override { return credit_ > 0 && !waiting_for_room_; }
  void send_some() override;
  bool holds_records() const override { return !encoded_.empty(); }
  void discard_held() override;

  void wait_for_room();
  void encode_some(std::span<const RecordView> records);
  // Takes its records off the front of `records`. False if it ended because it is full.
  bool encode_chunk(std::span<const RecordView>& records, std::string& out, std::size_t max_bytes);
  void send_encoded();

  Connection& connection_;
  const Setup setup_;
  std::uint64_t credit_ = 0;
  bool waiting_for_room_ = false;
  // Frames that await credit. A filter makes many small chunks of one slice, which take far less
  // memory here than the slice does.
  std::string encoded_;
  std::size_t encoded_sent_bytes_ = 0;
  StoredMessage stored_;
};

}  // namespace sluice::server::rabbit_stream
