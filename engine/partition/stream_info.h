#pragma once

#include "engine/partition/stream_log.h"
#include "sluice/stream.h"

namespace sluice::engine {

// What Stream::info returns.
Result<StreamInfo> describe_stream(const StreamLog& log);

}  // namespace sluice::engine
