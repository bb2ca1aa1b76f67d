#pragma once

#include <cstdint>
#include <functional>

#include "engine/format/stored_ids.h"
#include "engine/segment/open_segment.h"

namespace sluice::engine {

// Visits the publishing ids of the runs from the one that holds `from_offset` to the end of its
// index page, until `visit` returns false. Returns the offset after the last run that it came to.
// A run of version 1, or one whose ids are damaged, has none.
Result<std::uint64_t> read_run_ids(OpenSegment& segment, std::uint64_t from_offset,
                                   const std::function<bool(RunIds&)>& visit);

}  // namespace sluice::engine
