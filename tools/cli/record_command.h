#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

#include "sluice/record.h"

namespace sluice::cli {

struct CommandFailure {
  std::string reason;
  // Otherwise any record would fail: the command is missing, or nobody reads its output.
  bool may_be_the_records = false;
};

// Runs `command` with /bin/sh, with `input` on its standard input, and waits for it. The record's
// place and key are in its environment, so no text of a record is ever a part of the command.
// It fails unless the status is 0.
[[nodiscard]] std::expected<void, CommandFailure> run_for_record(const std::string& command,
                                                                 std::string_view input,
                                                                 std::uint32_t partition,
                                                                 const RecordView& record);

}  // namespace sluice::cli
