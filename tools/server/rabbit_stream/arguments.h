#pragma once

#include <expected>
#include <string>

#include "server/rabbit_stream/request.h"
#include "sluice/stream.h"

namespace sluice::server::rabbit_stream {

// For a Create or a CreateSuperStream. An error says which name or argument is refused.
std::expected<StreamConfig, std::string> config_for(const Request& request);

}  // namespace sluice::server::rabbit_stream
