#pragma once

#include <string>

#include "cli/config_changes.h"
#include "common/outcome.h"
#include "ingest/input/fields.h"

namespace sluice::cli {

struct AlterOptions {
  std::string stream;
  ConfigChanges config;
  Fields fields;  // Each kind that is given replaces what was remembered of that kind.
  bool forget_tags = false;
  bool forget_key = false;
  bool forget_time = false;
  bool forget_headers = false;
};

[[nodiscard]] Outcome<> run(const AlterOptions& options);

}  // namespace sluice::cli
