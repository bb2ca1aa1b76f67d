#pragma once

#include "ingest/input/csv_sample.h"
#include "ingest/input/splitter.h"

namespace sluice::cli {

// Each row is a record: a JSON object that the header names. `sample` is of `input`. A record has
// the values of the columns that `paths` name.
[[nodiscard]] Outcome<std::unique_ptr<Splitter>> split_csv(InputBuffer input,
                                                           const CsvSample& sample,
                                                           std::size_t max_record_bytes,
                                                           const CsvLayout& layout,
                                                           const JsonPaths& paths);

inline constexpr std::string_view kNotUtf8Reason =
    "it is not UTF-8; name its encoding, as with --encoding windows-1252";

}  // namespace sluice::cli
