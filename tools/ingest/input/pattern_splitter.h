#pragma once

#include <functional>

#include "ingest/input/line_pattern.h"
#include "ingest/input/splitter.h"

namespace sluice::cli {

// Whether a record has to end after so many lines: because it was stored so before, or because the
// next line, which has no line end, is not to be stored.
using EndsAfter = std::function<bool(std::uint64_t lines, bool next_is_partial)>;

// Each line that matches is a record, with the values that `matcher`, which is borrowed, finds.
std::unique_ptr<Splitter> split_by_pattern(InputBuffer input, std::size_t max_record_bytes,
                                           LineMatcher& matcher, Unmatched unmatched,
                                           EndsAfter ends_after);

}  // namespace sluice::cli
