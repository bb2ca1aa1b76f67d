#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/key_routes.h"
#include "engine/write/batch_data.h"
#include "engine/write/routes.h"
#include "sluice/stream.h"

namespace sluice::engine {

// Picks each record's partition.
// Threads: any number of callers at once.
class Router {
 public:
  // Keyless records take the partitions in turn, from `first_turn`. A turn is a whole batch, or
  // about 1 MiB of a larger one. A partition that has had more than its share misses its turn.
  Router(const KeyRoutes& keys, std::uint64_t first_turn);

  Result<std::uint32_t> route_key(std::string_view key) const;

  // `producer_name` is empty for a producer that has none.
  Result<Routes> route(const BatchData& batch, std::string_view producer_name) const;
  // Fails unless the batch's conditions are all on the one partition that it surely goes to.
  Result<> check_conditions(const BatchData& batch, const Routes& routes) const;
  // Moves the turn on, which a batch that is refused must not.
  void note_accepted(const Routes& routes) const;

 private:
  // The turns that one batch takes, each for as many of its records.
  struct Turns {
    std::uint32_t first = 0;
    std::uint32_t count = 1;
    bool used = false;
  };

  Turns turns_for(const BatchData& batch) const;
  Routes route_by_turns(const BatchData& batch) const;
  bool is_stray(const BatchData& batch, std::uint32_t record) const;
  Result<std::uint32_t> route_record(const BatchData& batch, std::uint32_t record,
                                     std::string_view producer_name, Turns& turns) const;

  const KeyRoutes& keys_;
  const std::uint32_t partition_count_;
  // Callers that race may take the same turn, which later ones make up for.
  mutable std::atomic<std::uint32_t> turn_;
  mutable std::vector<std::atomic<std::uint64_t>> dealt_bytes_;  // By partition.
  mutable std::atomic<std::uint64_t> all_dealt_bytes_ = 0;
};

}  // namespace sluice::engine
