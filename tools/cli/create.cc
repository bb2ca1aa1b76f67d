#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/config_flags.h"
#include "common/config_changes.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

struct CreateOptions {
  std::string stream;
  std::optional<std::uint32_t> partitions;
  std::vector<std::string> binding_keys;
  bool compact = false;
  std::uint64_t first_offset = 0;
  ConfigChanges config;
};

std::optional<std::vector<std::string>> parse_list(std::string_view text) {
  std::vector<std::string> items;
  for (std::size_t begin = 0; begin <= text.size();) {
    std::string item(text.substr(begin, text.find(',', begin) - begin));
    begin += item.size() + 1;
    item.erase(item.find_last_not_of(' ') + 1).erase(0, item.find_first_not_of(' '));
    if (item.empty()) return std::nullopt;
    items.push_back(std::move(item));
  }
  return items;
}

constexpr Syntax<std::vector<std::string>> kList{"A,B,C", "names between commas", parse_list};

void declare_flags(Flags& flags, CreateOptions& options) {
  flags.stream(options.stream);
  flags.value("--partitions", kPartition, options.partitions,
              "Spread records over N partitions by key (default 1)");
  flags.value("--binding-keys", kList, options.binding_keys, "One partition for each of these keys")
      .excludes("--partitions");
  flags.toggle("--compact", options.compact, "Keep only the newest record of each key");
  flags.value("--first-offset", kOffset, options.first_offset,
              "The offset of the first record in each partition (default 0)");
  declare_flags(flags, options.config);
}

Outcome<> run(const CreateOptions& options) {
  StreamConfig config{.partitions = options.partitions.value_or(1),
                      .binding_keys = options.binding_keys,
                      .compact = options.compact,
                      .first_offset = options.first_offset};
  if (!config.binding_keys.empty()) {
    config.partitions = static_cast<std::uint32_t>(config.binding_keys.size());
  }
  SLUICE_TRY(options.config.apply_to(config));

  Engine engine = SLUICE_TRY(start_engine());
  Stream created = SLUICE_TRY(blame_arguments(engine.create(options.stream, config)));
  SLUICE_TRY(ReportingStream(std::move(engine), std::move(created)).close());
  say(fmt::format("created {} with {}", options.stream, counted(config.partitions, "partition")));
  return {};
}

}  // namespace

Command create_command() {
  return make_command<CreateOptions>("create", "Make an empty stream",
                                     "events --partitions 4 --max-age 30d --compression zstd",
                                     declare_flags, run);
}

}  // namespace sluice::cli
