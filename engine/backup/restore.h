#pragma once

#include "engine/directory/layout.h"
#include "engine/segment/segment_cache.h"
#include "io/runtime.h"
#include "sluice/stream.h"

namespace sluice::engine {

// As Engine::restore.
Result<BackupTotals> restore_stream(io::Runtime& runtime, SegmentCache& cache, const Layout& backup,
                                    const Layout& layout, const OnProgress& on_progress);

}  // namespace sluice::engine
