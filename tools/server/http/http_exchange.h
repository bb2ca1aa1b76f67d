#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/net/connection.h"

namespace sluice::server {

using MakeMetricsPage = std::function<void(std::move_only_function<void(std::string)>)>;

// A connection that answers one HTTP request for /metrics or /health, and closes.
std::shared_ptr<Connection> make_http_exchange(EventLoop& loop, MemoryBudget& memory,
                                               std::unique_ptr<Transport> transport,
                                               MakeMetricsPage make_metrics);

}  // namespace sluice::server
