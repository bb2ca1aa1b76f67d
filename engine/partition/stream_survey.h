#pragma once

#include "engine/partition/stream_log.h"
#include "sluice/survey.h"

namespace sluice::engine {

// What Stream::survey returns.
Result<Survey> survey_stream(const StreamLog& log);

}  // namespace sluice::engine
