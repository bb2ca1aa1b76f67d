// What a stream's index can tell without reading a record.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sluice/record.h"

namespace sluice {

// What Stream::survey returns. It may count trimmed records that share a segment with others.
struct Survey {
  // The tags that begin with "name:". Those with no colon make the field with an empty name.
  struct Field {
    std::string name;
    std::uint64_t values = 0;  // Exact below 256, and otherwise within about 6%.
    // The share of the chunks that a read of one value takes on average, from 0 to 1.
    double share_read = 0;
  };

  // Of the records' times. Empty if there are no records.
  std::optional<Time> earliest;
  std::optional<Time> latest;
  std::uint64_t chunks = 0;
  // Of `chunks`, those that release 0.1 indexed. `fields` leaves them out until they are rewritten.
  std::uint64_t unsurveyed_chunks = 0;
  std::vector<Field> fields;  // The first limits::kMaxTaggedFields by name.
};

// What Stream::explain returns.
struct Explanation {
  // One member of the Filter, or one of the conditions that AND joins in Filter::where.
  struct Part {
    std::string text;
    // What the index skips chunks by: any of "tag", "key", "offset", "time" and "header range".
    // If this is empty, the part only filters the records that are read.
    std::vector<std::string> prunes_by;
    std::uint64_t chunks_to_read = 0;  // If this part were the whole filter.
  };

  std::vector<Part> parts;
  std::vector<std::uint32_t> partitions;  // Those that may hold a match.
  std::uint64_t chunks = 0;               // In all partitions.
  std::uint64_t chunks_to_read = 0;
};

}  // namespace sluice
