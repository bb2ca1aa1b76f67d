#pragma once

#include "engine/partition/stream_log.h"
#include "sluice/stream.h"

namespace sluice::engine {

// Checks the files themselves, whatever is cached or indexed in memory.
Result<Verification> verify_stream(StreamLog& log, const OnProgress& on_progress);

}  // namespace sluice::engine
