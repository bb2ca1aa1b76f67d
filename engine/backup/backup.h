#pragma once

#include "engine/partition/stream_log.h"
#include "sluice/stream.h"

namespace sluice::engine {

// As Stream::backup.
Result<BackupTotals> back_up_stream(StreamLog& log, const Layout& backup,
                                    const BackupOptions& options);

}  // namespace sluice::engine
