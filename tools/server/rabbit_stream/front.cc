#include "server/rabbit_stream/front.h"

#include "server/rabbit_stream/session.h"

namespace sluice::server::rabbit_stream {

std::shared_ptr<Client> Front::make_client(std::unique_ptr<Transport> transport, std::string peer,
                                           Endpoint advertised) {
  return std::make_shared<Session>(*this, std::move(transport), std::move(peer),
                                   std::move(advertised));
}

}  // namespace sluice::server::rabbit_stream
