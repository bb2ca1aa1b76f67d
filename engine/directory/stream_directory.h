// Making, recognizing and deleting a stream's directory. It is a stream while it has a config.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/directory/layout.h"
#include "engine/directory/writer_lock.h"
#include "engine/format/config_format.h"
#include "io/runtime.h"

namespace sluice::engine {

// Makes or empties a directory that is free for a stream, and locks it.
Result<WriterLock> claim_stream_directory(io::Runtime& runtime, const Layout& layout);
// The config is normalized. Returns the lock, so that no other writer can come first.
Result<WriterLock> create_stream_directory(io::Runtime& runtime, const Layout& layout,
                                           const StreamConfig& config);

Result<StoredConfig> read_config(io::Disk& disk, const Layout& layout);
Result<> write_config(io::Disk& disk, const Layout& layout, std::uint64_t stream_id,
                      const StreamConfig& config);

// Takes the lock, unless it is given.
Result<> remove_stream_directory(io::Runtime& runtime, const Layout& layout,
                                 std::optional<WriterLock> lock = {});

}  // namespace sluice::engine
