// The config file: two copies of a list of numbered fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

#include "io/envelope.h"
#include "sluice/stream.h"

namespace sluice::engine {

// Room for the most binding keys, of the greatest length, twice.
inline constexpr std::size_t kMaxConfigFileBytes = std::size_t{40} << 20;

struct StoredConfig {
  std::uint64_t stream_id = 0;
  StreamConfig config;
  bool both_intact = true;
};

// Checks a caller's config, and derives the number of partitions from its binding keys.
Result<StreamConfig> normalize_config(StreamConfig config);

Result<> check_archive_url(std::string_view url);

// Retention by size drops whole segments, so they must be a small part of what it keeps.
std::uint64_t segment_limit_bytes(const StreamConfig& config);

std::string encode_config(std::uint64_t stream_id, const StreamConfig& config);
std::expected<StoredConfig, io::EnvelopeFault> parse_config(std::string_view bytes);

}  // namespace sluice::engine
