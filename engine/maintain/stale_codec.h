#pragma once

#include "engine/format/codec.h"
#include "engine/segment/open_segment.h"

namespace sluice::engine {

// Whether writing the segment with `codec` would store some run in another way. It tries the
// largest chunk of each.
Result<bool> has_stale_codec(OpenSegment& segment, Codec codec);

}  // namespace sluice::engine
