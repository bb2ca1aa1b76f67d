#pragma once

#include <expected>
#include <string>

#include "server/broker/catalog.h"
#include "server/rabbit_stream/request.h"

namespace sluice::server::rabbit_stream {

// For a Create or a CreateSuperStream. An error says which name or argument is refused.
std::expected<NewStream, std::string> stream_for(const Request& request);

}  // namespace sluice::server::rabbit_stream
