// Making, recognizing and deleting a stream's directory. It is a stream while it has a config.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "engine/directory/layout.h"
#include "engine/directory/writer_lock.h"
#include "engine/format/config_format.h"
#include "io/runtime.h"

namespace sluice::engine {

// Takes a stream that is being deleted out of its archive. It can be repeated.
using LeaveArchive = std::function<Result<>(const Layout&, const StoredConfig&)>;

// Makes or empties a directory that is free for a stream, and locks it.
Result<WriterLock> claim_stream_directory(io::Runtime& runtime, const Layout& layout,
                                          const LeaveArchive& leave_archive);
// The config is normalized. Returns the lock, so that no other writer can come first.
Result<WriterLock> create_stream_directory(io::Runtime& runtime, const Layout& layout,
                                           const StreamConfig& config, std::uint64_t stream_id,
                                           const LeaveArchive& leave_archive);

Result<bool> holds_replica(io::Disk& disk, const Layout& layout);
// For a change that would set one replica apart from the others.
std::unexpected<Error> refuse_replica(const Layout& layout);

Result<StoredConfig> read_config(io::Disk& disk, const Layout& layout);
Result<> write_config(io::Disk& disk, const Layout& layout, std::uint64_t stream_id,
                      const StreamConfig& config);

// Takes the lock, unless it is given.
Result<> remove_stream_directory(io::Runtime& runtime, const Layout& layout,
                                 const LeaveArchive& leave_archive,
                                 std::optional<WriterLock> lock = {});

}  // namespace sluice::engine
