#pragma once

#include "cli/filter_options.h"
#include "cli/record_printer.h"
#include "common/outcome.h"
#include "common/stream_access.h"

namespace sluice::cli {

// `read --explain`. `filter` is what make_filter made of `options`.
[[nodiscard]] Outcome<> explain(ReportingStream& stream, const FilterOptions& options,
                                const Filter& filter, OutputFormat format);

}  // namespace sluice::cli
