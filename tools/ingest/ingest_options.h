#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "common/outcome.h"
#include "ingest/input/fields.h"
#include "ingest/input/input_format.h"
#include "ingest/prefix_check.h"
#include "ingest/rejects_file.h"
#include "ingest/resend_check.h"

namespace sluice::cli {

struct IngestOptions {
  InputFormat format = InputFormat::kJson;
  JsonLayout layout;
  std::optional<PartialLine> partial_line;
  Fields fields;
  std::optional<std::string> id_field;
  bool envelope = false;
  bool tombstones = false;  // Every record is one.
  // For a named producer whose publishing ids are positions in the input.
  std::optional<PrefixCheck> prefix_check;
  std::uint32_t first_turn = 0;  // With it: PrefixCheck::first_turn.
  // For a named producer whose publishing ids come from `id_field`.
  std::optional<ResendCheck> resend_check;
  // Whether a stop during the last input is a good ending.
  bool stop_ends_last_input = false;
  // Without one, the first bad record is a failure.
  RejectsFile* rejects = nullptr;
  // Called before any record is handed over, and not at all if none is.
  std::function<Outcome<>()> before_first_record;
};

}  // namespace sluice::cli
