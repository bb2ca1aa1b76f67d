#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "engine/write/append.h"
#include "engine/write/batch_data.h"
#include "sluice/stream.h"

namespace sluice::engine {

// MurmurHash3 for x86, 32 bits, with the seed that RabbitMQ's stream clients route by.
std::uint32_t routing_hash(std::string_view key);

// Picks each record's partition.
// Threads: any number of callers at once.
class Router {
 public:
  // Keyless records take the partitions in turn, from `first_turn`.
  Router(const StreamConfig& config, std::uint64_t first_turn);

  Result<std::uint32_t> route_key(std::string_view key) const;

  // `producer_name` is empty for a producer that has none.
  Result<Routes> route(const BatchData& batch, std::string_view producer_name) const;
  // Moves the turn on, which a batch that is refused must not.
  void note_accepted(const Routes& routes) const { turn_ += routes.keyless_records; }

 private:
  Result<std::uint32_t> route_record(const BatchData& batch, std::uint32_t record,
                                     std::string_view producer_name, std::uint64_t& turn) const;

  const std::uint32_t partition_count_;
  std::map<std::string, std::uint32_t, std::less<>> bindings_;
  mutable std::atomic<std::uint64_t> turn_;
};

}  // namespace sluice::engine
