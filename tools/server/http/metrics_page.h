#pragma once

#include <string>

#include "server/broker/census.h"

namespace sluice::server {

// In Prometheus's text format. Reads from the disk.
std::string metrics_page(const Census& census);

}  // namespace sluice::server
