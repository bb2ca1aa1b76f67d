#include "server/broker/naming.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <set>

#include "common/text.h"
#include "sluice/limits.h"

namespace sluice::server {
namespace {

// Each is there only where the config does not imply it. Lists have a line for each item.
constexpr const char* kSuperStreamEntry = "serve.super_stream";
constexpr const char* kPartitionNamesEntry = "serve.partition_names";
constexpr const char* kBindingKeysEntry = "serve.binding_keys";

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

bool all_differ(const std::vector<std::string>& items) {
  return std::set<std::string_view>(items.begin(), items.end()).size() == items.size();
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

std::expected<void, std::string> check_name_fits(const std::string& name) {
  if (!name.empty() && directory_for(name).size() <= NAME_MAX) return {};
  return std::unexpected(
      fmt::format("the name {} is empty, or over {} bytes", cli::excerpt(name), NAME_MAX));
}

StreamConfig client_stream_config() {
  return {.max_record_bytes = limits::kMaxRecordBytes, .metadata = {{kArgumentsEntry, ""}}};
}

std::expected<void, std::string> name_partitions(const std::string& name,
                                                 const std::vector<std::string>& partitions,
                                                 const std::vector<std::string>& binding_keys,
                                                 StreamConfig& config) {
  if (partitions.empty() || binding_keys.size() != partitions.size() || !all_differ(partitions)) {
    return std::unexpected("it needs partitions with different names, and a binding key for each");
  }
  config.partitions = static_cast<std::uint32_t>(partitions.size());
  if (config.partitions == 1) config.metadata[kSuperStreamEntry];
  // Keys that count from 0 mean routing by hash, which the engine does as clients do.
  if (naming_of(name, config).binding_keys != binding_keys) {
    if (all_differ(binding_keys)) {
      config.binding_keys = binding_keys;
    } else {
      config.metadata[kBindingKeysEntry] = as_lines(binding_keys);
    }
  }
  if (naming_of(name, config).partitions != partitions) {
    config.metadata[kPartitionNamesEntry] = as_lines(partitions);
  }
  return {};
}

}  // namespace sluice::server
