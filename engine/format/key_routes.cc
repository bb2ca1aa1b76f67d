#include "engine/format/key_routes.h"

#include <bit>

#include "io/support/bytes.h"

namespace sluice::engine {

std::uint32_t routing_hash(std::string_view key) {
  const auto scramble = [](std::uint32_t word) {
    return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
  };
  std::uint32_t hash = 104729;
  std::string_view rest = key;
  for (; rest.size() >= sizeof hash; rest.remove_prefix(sizeof hash)) {
    hash = std::rotl(hash ^ scramble(io::load<std::uint32_t>(&rest.front())), 13) * 5 + 0xe6546b64U;
  }
  std::uint32_t last_word = 0;
  io::store_bytes(reinterpret_cast<char*>(&last_word), rest);
  hash ^= scramble(last_word) ^ static_cast<std::uint32_t>(key.size());
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16);
}

KeyRoutes::KeyRoutes(const StreamConfig& config) : partition_count_(config.partitions) {
  for (const std::string& key : config.binding_keys) {
    bindings_.emplace(key, static_cast<std::uint32_t>(bindings_.size()));
  }
}

std::optional<std::uint32_t> KeyRoutes::partition_of(std::string_view key) const {
  if (bindings_.empty()) return routing_hash(key) % partition_count_;
  const auto bound = bindings_.find(key);
  return bound == bindings_.end() ? std::nullopt : std::optional(bound->second);
}

}  // namespace sluice::engine
