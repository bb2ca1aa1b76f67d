#pragma once

#include "engine/partition/stream_log.h"
#include "sluice/reader.h"
#include "sluice/survey.h"

namespace sluice::engine {

// What Stream::explain returns.
Result<Explanation> explain_filter(const StreamLog& log, const Filter& filter);

}  // namespace sluice::engine
