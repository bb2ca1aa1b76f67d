#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "ingest/input/fields.h"
#include "ingest/input/input_format.h"

namespace sluice::cli {

struct AppendOptions {
  std::string stream;
  std::vector<std::string> files;  // None, or "-", is standard input.
  Fields fields;
  std::optional<std::string> producer;
  std::optional<std::string> id_field;
  bool envelope = false;
  bool tombstones = false;
  std::optional<std::string> rejects;
  InputFormat format = InputFormat::kJson;
  bool acks = false;
  bool json = false;
};

[[nodiscard]] Outcome<> run(const AppendOptions& options);

}  // namespace sluice::cli
