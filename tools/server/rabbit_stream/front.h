#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "server/broker/client.h"
#include "server/rabbit_stream/sub_batch.h"

namespace sluice::server::rabbit_stream {

// The RabbitMQ Stream protocol's way into the broker, and what its sessions share.
class Front {
 public:
  // Its name among the addresses that a node advertises.
  static constexpr const char* kProtocol = "rabbit_stream";
  // What one sub-entry batch may take, both opened and as records.
  static constexpr std::size_t kMaxSubBatchBytes = std::size_t{16} << 20;

  Front(Broker& broker, std::size_t offered_frame_bytes)
      : broker_(broker), offered_frame_bytes_(offered_frame_bytes) {}

  // `peer` is the client's address, and `advertised` is where it is told to find the streams.
  std::shared_ptr<Client> make_client(std::unique_ptr<Transport> transport, std::string peer,
                                      Endpoint advertised);

  Broker& broker() const { return broker_; }
  std::size_t offered_frame_bytes() const { return offered_frame_bytes_; }
  SubBatchOpener& opener() { return opener_; }

 private:
  Broker& broker_;
  const std::size_t offered_frame_bytes_;
  SubBatchOpener opener_{kMaxSubBatchBytes};
};

}  // namespace sluice::server::rabbit_stream
