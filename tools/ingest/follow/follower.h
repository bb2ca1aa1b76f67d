#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingest/load.h"

namespace sluice::cli {

struct FileSet {
  std::vector<std::string> patterns;
  bool follows = false;  // Until a stop is requested. Otherwise each file is read once.
};

// Refuses an argument that cannot be read again, such as a pipe, or that names no file to read
// once.
[[nodiscard]] Outcome<> check_file_set(const FileSet& files);

// Appends each file as an input of its own, whatever it is renamed to. Under a producer, it also
// finishes the files that were rotated away since the last run. It adds to `totals`, on failure
// too.
[[nodiscard]] Outcome<> load_each_file(const Stream& stream, const LoadPlan& plan,
                                       const std::optional<std::string>& producer,
                                       const FileSet& files, LoadTotals& totals);

// A name that stores one input cannot tell what it has stored file by file, nor the other way
// round.
[[nodiscard]] Outcome<> check_producer_kind(const Stream& stream, const std::string& producer,
                                            bool file_by_file);

}  // namespace sluice::cli
