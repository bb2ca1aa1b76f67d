#pragma once

#include "engine/directory/stream_directory.h"
#include "engine/remote/stores.h"
#include "engine/segment/segment_cache.h"
#include "sluice/stream.h"

namespace sluice::engine {

// As Engine::restore.
Result<BackupTotals> restore_stream(Stores& stores, SegmentCache& cache,
                                    const LeaveArchive& leave_archive, const Layout& backup,
                                    const Layout& layout, const OnProgress& on_progress);

}  // namespace sluice::engine
