#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/reader.h"

namespace sluice::engine {

// What looks like a slip in Filter::where, by the records so far.
struct Doubts {
  std::vector<std::string> unmatched_names;
  std::vector<std::string> type_hints;
};

// What a succession of Readers with one filter has to report, as if they had been one.
class ReadTally {
 public:
  // Call it before a reader is dropped.
  void retire(const Reader& reader);

  // Each counts the present reader too, if there is one.
  ReaderStats stats(const std::optional<Reader>& present) const noexcept;
  Doubts doubts(const std::optional<Reader>& present) const;

 private:
  ReaderStats stats_;
  std::optional<Doubts> doubts_;  // Once a reader has read a chunk.
};

}  // namespace sluice::engine
