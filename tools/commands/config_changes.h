#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sluice/stream.h"

namespace sluice::cli {

// The settings that both create and alter take.
struct ConfigChanges {
  std::optional<std::uint64_t> segment_bytes;
  std::optional<std::uint64_t> max_record_bytes;
  std::optional<Durability> durability;

  bool empty() const { return !segment_bytes && !max_record_bytes && !durability; }

  void apply_to(StreamConfig& config) const {
    config.segment_bytes = segment_bytes.value_or(config.segment_bytes);
    config.max_record_bytes = max_record_bytes.value_or(config.max_record_bytes);
    config.durability = durability.value_or(config.durability);
  }
};

// As --durability takes it.
inline std::string_view durability_name(Durability durability) {
  return durability == Durability::kSync ? "sync" : "written";
}

}  // namespace sluice::cli
