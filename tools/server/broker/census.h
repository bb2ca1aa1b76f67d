#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sluice/stream.h"

namespace sluice::server {

// What the loop knows, copied so that it can be reported from a lane.
struct Census {
  struct Served {
    std::string name;
    Stream stream;
    std::vector<std::string> partition_names;
  };
  struct Subscribed {
    std::string stream;
    std::string connection;
    std::uint8_t id = 0;
    std::string consumer;
    std::uint64_t next_offset = 0;
  };
  std::vector<Served> streams;
  std::vector<Subscribed> active_subscriptions;
  std::size_t connections = 0;
  std::size_t publishers = 0;
  std::size_t subscriptions = 0;
};

}  // namespace sluice::server
