// Numbers, sizes and durations as people type and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice::cli {

// Decimal digits and nothing else.
std::optional<std::uint64_t> parse_count(std::string_view text);

// Such as 4096, 500MB (powers of 1000), 2GiB (powers of 1024) or 1.5GB, in any letter case.
std::optional<std::uint64_t> parse_size_bytes(std::string_view text);

// Such as 250ms, 90s, 15m, 12h, 7d, 2w or 1h30m. A bare number is not a duration.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);

// Such as "512 B", "1 MiB" and "1.5 GiB".
std::string format_size(std::uint64_t bytes);

// As parse_duration takes it, such as "7d" and "1h30m".
std::string format_duration(std::chrono::nanoseconds duration);

}  // namespace sluice::cli
