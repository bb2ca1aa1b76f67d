// What is asked of an archive apart from its uploads and reads. All of it blocks.
#pragma once

#include <string>
#include <vector>

#include "engine/directory/stream_directory.h"
#include "engine/partition/stream_log.h"

namespace sluice::engine {

// Fails unless it can be written, listed and deleted from, so that a slip shows at once.
Result<> probe_archive(Stores& stores, const Layout& stream, const std::string& url);
// For Stream::alter, while nothing is being archived. Once a segment is, the new URL must lead to
// the same objects. Otherwise the stream is taken out of the old archive.
Result<> prepare_archive_change(const StreamLog& log, const StreamConfig& old_config,
                                const std::string& new_url);

// For a store that should have a catalog of the stream, and has none.
std::unexpected<Error> not_in_archive(const Layout& layout, const std::string& url);

// Closes a file:/// archive to those who may not read the stream.
Result<> keep_archive_private(const StreamContext& stream, const std::string& url);

// As Stream::archive_copies.
Result<std::vector<ArchiveCopy>> list_archive_copies(const StreamLog& log);

LeaveArchive archive_leaver(Stores& stores);

}  // namespace sluice::engine
