#pragma once

#include <cstdint>
#include <functional>

#include "engine/partition/stream_log.h"
#include "sluice/stream.h"

namespace sluice::engine {

// Checks the files themselves, whatever is cached or indexed in memory.
Result<Verification> verify_stream(StreamLog& log,
                                   const std::function<bool(std::uint64_t)>& on_progress);

}  // namespace sluice::engine
