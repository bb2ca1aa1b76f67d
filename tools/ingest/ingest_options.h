#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/outcome.h"
#include "ingest/input/fields.h"
#include "ingest/input/input_format.h"
#include "ingest/input/line_pattern.h"
#include "ingest/prefix_check.h"
#include "ingest/rejects_file.h"
#include "ingest/resend_check.h"

namespace sluice::cli {

struct IngestOptions {
  InputFormat format = InputFormat::kJsonOrCsv;
  std::string encoding;  // Of text that has no byte-order mark. Empty means UTF-8.
  JsonLayout layout;
  CsvLayout csv;
  std::optional<LinePattern> pattern;  // Only with InputFormat::kLines.
  Unmatched unmatched = Unmatched::kReject;
  std::optional<PartialLine> partial_line;
  Fields fields;
  std::optional<std::string> id_field;
  bool envelope = false;
  bool tombstones = false;  // Every record is one.
  // For a named producer whose publishing ids are positions in the input.
  std::optional<PrefixCheck> prefix_check;
  std::uint32_t first_turn = 0;  // With it: PrefixCheck::first_turn.
  // With it: the input is known only by how it begins. So it may be an earlier copy of what is
  // stored, or another file, and the producer has to compare duplicates.
  bool may_be_a_copy = false;
  bool checks_for_a_copy = false;  // Then it may be shorter. This reads what is stored.
  // So many at the start have been dealt with by this process, good or bad.
  std::uint64_t known_records = 0;
  // For a named producer whose publishing ids come from `id_field`.
  std::shared_ptr<ResendCheck> resend_check;
  // Whether a stop during the last input is a good ending.
  bool stop_ends_last_input = false;
  bool shows_progress = true;
  // Without one, the first bad record is a failure.
  RejectsFile* rejects = nullptr;
  // Called before any record is handed over, and not at all if none is.
  std::function<Outcome<>()> before_first_record;
};

}  // namespace sluice::cli
