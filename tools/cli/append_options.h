#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "ingest/input/fields.h"
#include "ingest/input/input_format.h"

namespace sluice::cli {

// The flags of `append`, as they were typed.
struct AppendOptions {
  std::string stream;
  std::vector<std::string> files;  // None, or "-", is standard input.
  Fields fields;
  std::optional<std::string> producer;
  std::optional<std::string> id_field;
  std::optional<std::uint64_t> expected_offset;
  bool follow = false;
  bool each_file = false;
  bool envelope = false;
  bool tombstones = false;
  std::optional<std::string> rejects;
  std::optional<InputFormat> format;
  std::string encoding;
  JsonLayout layout;
  CsvLayout csv;
  std::optional<std::string> pattern;
  Unmatched unmatched = Unmatched::kReject;
  std::optional<PartialLine> partial_line;
  bool acks = false;
  bool json = false;
};

void declare_flags(Flags& flags, AppendOptions& options);

// The format that the flags name or imply. Refuses flags that cannot go together.
[[nodiscard]] Outcome<InputFormat> check_call(const AppendOptions& options);

}  // namespace sluice::cli
