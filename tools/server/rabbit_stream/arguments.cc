#include "server/rabbit_stream/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/outcome.h"
#include "common/quantities.h"
#include "common/text.h"
#include "server/broker/naming.h"
#include "sluice/limits.h"

namespace sluice::server::rabbit_stream {
namespace {

constexpr std::uint64_t kMaxSegmentArgumentBytes = 3'000'000'000;
constexpr auto kLeaderLocators = std::to_array<std::string_view>(
    {"client-local", "balanced", "least-leaders", "random", "min-masters"});

std::optional<std::chrono::seconds> parse_max_age(std::string_view text) {
  constexpr std::string_view kUnits = "smhDMY";
  constexpr auto kUnitSeconds =
      std::to_array<std::uint64_t>({1, 60, 3600, 86'400, 30 * 86'400, 365 * 86'400});
  constexpr std::uint64_t kMaxSeconds = std::chrono::seconds(limits::kMaxAge).count();
  if (text.empty() || !kUnits.contains(text.back())) return std::nullopt;
  const std::uint64_t count = cli::parse_count(text.substr(0, text.size() - 1)).value_or(0);
  if (count == 0) return std::nullopt;
  const std::uint64_t unit = kUnitSeconds.at(kUnits.find(text.back()));
  return std::chrono::seconds(std::min(std::min(count, kMaxSeconds) * unit, kMaxSeconds));
}

// False if the value is refused. Unknown arguments are ignored.
bool apply_argument(const std::string& name, const std::string& value, NewStream& stream) {
  StreamConfig& config = stream.config;
  const std::optional<std::uint64_t> number = cli::parse_count(value);
  if (name == "max-age") {
    config.max_age = parse_max_age(value);
    return config.max_age.has_value();
  }
  if (name == "max-length-bytes") {
    if (number > 0U) config.max_bytes = std::max(*number, limits::kMinRetainedBytes);
    return number.has_value();
  }
  if (name == "stream-max-segment-size-bytes") {
    config.segment_bytes = std::max(number.value_or(0), limits::kMinSegmentBytes);
    return number && *number <= kMaxSegmentArgumentBytes;
  }
  if (name == "stream-filter-size-bytes") return number >= 16U && number <= 255U;
  if (name == "initial-cluster-size") {
    stream.replicas = std::min<std::uint64_t>(number.value_or(0), limits::kMaxReplicas);
    return number >= 1U;
  }
  if (name != "queue-leader-locator") return true;
  stream.is_led_here &= value == "client-local";
  return std::ranges::find(kLeaderLocators, value) != kLeaderLocators.end();
}

std::expected<void, std::string> check_stream_name(const std::string& name) {
  if (name.starts_with("amq.")) {
    return std::unexpected(fmt::format("the name {} starts with amq.", cli::excerpt(name)));
  }
  return check_name_fits(name);
}

}  // namespace

std::expected<NewStream, std::string> stream_for(const Request& request) {
  SLUICE_TRY(check_stream_name(request.stream));
  NewStream stream{.name = request.stream,
                   .config = client_stream_config(),
                   .is_led_here = request.key != Key::kCreateSuperStream};
  for (const auto& [name, value] : request.properties) {
    if (apply_argument(name, value, stream)) continue;
    return std::unexpected(fmt::format("{} cannot be {}", name, cli::excerpt(value)));
  }
  if (request.key == Key::kCreateSuperStream) {
    for (const std::string& partition : request.streams) SLUICE_TRY(check_stream_name(partition));
    SLUICE_TRY(
        name_partitions(request.stream, request.streams, request.binding_keys, stream.config));
  }
  return stream;
}

}  // namespace sluice::server::rabbit_stream
