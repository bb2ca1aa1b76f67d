#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "server/broker/subscription.h"
#include "server/message/amqp.h"
#include "server/net/connection.h"

namespace sluice::server::rabbit_stream {

// Delivers a subscription's chunks, as far as its credit and its connection allow.
class ChunkSender final : public Subscription {
 public:
  struct Setup {
    std::uint8_t id = 0;
    amqp::Dialect dialect = amqp::Dialect::kStandard;
    bool deliver_v2 = false;
    std::size_t max_frame_bytes = 0;
  };

  // It must be stopped before the connection is destroyed.
  ChunkSender(Broker& broker, const ServedPartition& partition, Selection selection,
              OnFailure on_failure, Connection& connection, Setup setup);

  // Credit outlasts stop().
  void add_credit(std::uint16_t credit);

 private:
  bool can_send() override;
  void send(std::string_view chunk) override;

  Connection& connection_;
  const Setup setup_;
  std::uint64_t credit_ = 0;
  bool waiting_for_room_ = false;
};

}  // namespace sluice::server::rabbit_stream
