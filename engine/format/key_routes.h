#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/stream.h"

namespace sluice::engine {

// MurmurHash3 for x86, 32 bits, with the seed that RabbitMQ's stream clients route by.
std::uint32_t routing_hash(std::string_view key);

// Which partition each key belongs in. It is fixed when the stream is made.
class KeyRoutes {
 public:
  explicit KeyRoutes(const StreamConfig& config);

  std::uint32_t partition_count() const { return partition_count_; }
  bool has_bindings() const { return !bindings_.empty(); }
  // Empty if the stream has binding keys, and this is none of them.
  std::optional<std::uint32_t> partition_of(std::string_view key) const;

 private:
  std::uint32_t partition_count_;
  std::map<std::string, std::uint32_t, std::less<>> bindings_;
};

}  // namespace sluice::engine
