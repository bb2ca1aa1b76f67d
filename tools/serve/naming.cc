#include "serve/naming.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <set>

#include "common/quantities.h"
#include "common/text.h"
#include "sluice/limits.h"

namespace sluice::serve {
namespace {

// Each is there only where the config does not imply it. Lists have a line for each item.
constexpr const char* kSuperStreamEntry = "serve.super_stream";
constexpr const char* kPartitionNamesEntry = "serve.partition_names";
constexpr const char* kBindingKeysEntry = "serve.binding_keys";

constexpr std::uint64_t kMaxSegmentArgumentBytes = 3'000'000'000;
constexpr auto kLeaderLocators = std::to_array<std::string_view>(
    {"client-local", "balanced", "least-leaders", "random", "min-masters"});

std::string unescape(std::string_view text) {
  std::string plain;
  for (; !text.empty(); text.remove_prefix(1)) {
    unsigned char byte = text.front();
    if (byte == '%' && text.size() >= 3) {
      std::from_chars(&text[1], &text[2] + 1, byte, 16);
      text.remove_prefix(2);
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

std::string as_lines(const std::vector<std::string>& items) {
  std::string lines;
  for (const std::string& item : items) lines += directory_for(item) + '\n';
  return lines;
}

// Leaves `items` as they are unless the entry has one for each.
void load_lines(const StreamConfig& config, const char* entry, std::vector<std::string>& items) {
  const auto found = config.metadata.find(entry);
  if (found == config.metadata.end()) return;
  std::string_view rest = found->second;
  if (std::ranges::count(rest, '\n') != std::ssize(items)) return;
  for (std::string& item : items) {
    item = unescape(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(rest.find('\n') + 1);
  }
}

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
bool apply_argument(const std::string& name, const std::string& value, StreamConfig& config) {
  const std::optional<std::uint64_t> number = cli::parse_count(value);
  bool valid = true;
  if (name == "max-age") {
    config.max_age = parse_max_age(value);
    valid = config.max_age.has_value();
  } else if (name == "max-length-bytes") {
    if (number > 0U) config.max_bytes = std::max(*number, limits::kMinRetainedBytes);
    valid = number.has_value();
  } else if (name == "stream-max-segment-size-bytes") {
    config.segment_bytes = std::max(number.value_or(0), limits::kMinSegmentBytes);
    valid = number && *number <= kMaxSegmentArgumentBytes;
  } else if (name == "stream-filter-size-bytes") {
    return number >= 16U && number <= 255U;
  } else if (name == "initial-cluster-size") {
    return number >= 1U;
  } else {
    return name != "queue-leader-locator" ||
           std::ranges::find(kLeaderLocators, value) != kLeaderLocators.end();
  }
  config.metadata[kArgumentsEntry] += name + '=' + value + '\n';
  return valid;
}

std::expected<void, std::string> check_stream_name(const std::string& name) {
  if (!name.empty() && !name.starts_with("amq.") && directory_for(name).size() <= NAME_MAX)
    return {};
  return std::unexpected(fmt::format("the name {} is empty, starts with amq., or is over {} bytes",
                                     cli::excerpt(name), NAME_MAX));
}

bool all_differ(const std::vector<std::string>& items) {
  return std::set<std::string_view>(items.begin(), items.end()).size() == items.size();
}

std::expected<void, std::string> apply_partitions(const Request& request, StreamConfig& config) {
  const std::vector<std::string>& keys = request.binding_keys;
  if (keys.empty() || keys.size() != request.streams.size() || !all_differ(request.streams)) {
    return std::unexpected("it needs partitions with different names, and a binding key for each");
  }
  for (const std::string& partition : request.streams) {
    if (auto checked = check_stream_name(partition); !checked) return checked;
  }
  config.partitions = static_cast<std::uint32_t>(keys.size());
  if (config.partitions == 1) config.metadata[kSuperStreamEntry];
  // Keys that count from 0 mean routing by hash, which the engine does as clients do.
  if (naming_of(request.stream, config).binding_keys != keys) {
    if (all_differ(keys)) {
      config.binding_keys = keys;
    } else {
      config.metadata[kBindingKeysEntry] = as_lines(keys);
    }
  }
  if (naming_of(request.stream, config).partitions != request.streams) {
    config.metadata[kPartitionNamesEntry] = as_lines(request.streams);
  }
  return {};
}

}  // namespace

std::string directory_for(std::string_view name) {
  if (name == kFileSystemsOwnDirectory) return "lost%2Bfound";
  const bool is_text = cli::printable(name) == name;
  std::string directory;
  for (const char each : name) {
    const auto byte = static_cast<unsigned char>(each);
    if (byte < ' ' || byte == 0x7f || byte == '/' || byte == '%' || (byte > 0x7f && !is_text) ||
        (byte == '.' && directory.empty())) {
      directory += fmt::format("%{:02X}", byte);
    } else {
      directory += each;
    }
  }
  return directory;
}

std::string name_of_directory(std::string_view directory) {
  const std::string name = unescape(directory);
  return directory_for(name) == directory ? name : std::string(directory);
}

Naming naming_of(const std::string& name, const StreamConfig& config) {
  if (config.partitions == 1 && config.binding_keys.empty() &&
      !config.metadata.contains(kSuperStreamEntry)) {
    return {.partitions = {name}};
  }
  Naming naming{.is_super_stream = true, .binding_keys = config.binding_keys};
  while (naming.binding_keys.size() < config.partitions) {
    naming.binding_keys.push_back(std::to_string(naming.binding_keys.size()));
  }
  load_lines(config, kBindingKeysEntry, naming.binding_keys);
  for (const std::string& key : naming.binding_keys) {
    naming.partitions.push_back(fmt::format("{}-{}", name, key));
  }
  load_lines(config, kPartitionNamesEntry, naming.partitions);
  return naming;
}

std::expected<StreamConfig, std::string> config_for(const Request& request) {
  if (const auto checked = check_stream_name(request.stream); !checked) {
    return std::unexpected(checked.error());
  }
  StreamConfig config{.metadata = {{kArgumentsEntry, ""}}};
  for (const auto& [name, value] : request.properties) {
    if (apply_argument(name, value, config)) continue;
    return std::unexpected(fmt::format("{} cannot be {}", name, cli::excerpt(value)));
  }
  if (request.key == Key::kCreateSuperStream) {
    if (const auto applied = apply_partitions(request, config); !applied) {
      return std::unexpected(applied.error());
    }
  }
  return config;
}

}  // namespace sluice::serve
