#include "cli/create.h"

#include "cli/stream_access.h"
#include "common/console.h"
#include "common/text.h"

namespace sluice::cli {

Outcome<> run(const CreateOptions& options) {
  StreamConfig config{.partitions = options.partitions.value_or(1),
                      .binding_keys = options.binding_keys,
                      .compact = options.compact};
  if (!config.binding_keys.empty()) {
    config.partitions = static_cast<std::uint32_t>(config.binding_keys.size());
  }
  CLI_TRY(options.config.apply_to(config));

  CLI_ASSIGN(Engine engine, start_engine());
  CLI_ASSIGN(Stream created, blame_arguments(engine.create(options.stream, config)));
  CLI_TRY(OpenStream(std::move(engine), std::move(created)).close());
  say(fmt::format("created {} with {}", options.stream, counted(config.partitions, "partition")));
  return {};
}

}  // namespace sluice::cli
