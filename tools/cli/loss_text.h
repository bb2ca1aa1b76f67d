#pragma once

#include <fmt/core.h>

#include <string>

#include "common/text.h"
#include "sluice/reader.h"

namespace sluice::cli {

// Such as "partition 0: 12 records within offsets 100 to 227", both ends included.
inline std::string describe(const Loss& loss) {
  if (loss.end_offset <= loss.first_offset) {
    return fmt::format("partition {}: records from offset {} on", loss.partition,
                       loss.first_offset);
  }
  return fmt::format("partition {}: {} within offsets {} to {}", loss.partition,
                     counted(loss.records, "record"), loss.first_offset, loss.end_offset - 1);
}

}  // namespace sluice::cli
