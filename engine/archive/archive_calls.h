// What is asked of an archive apart from its uploads and reads. All of it blocks.
#pragma once

#include <string>
#include <vector>

#include "engine/directory/stream_directory.h"
#include "engine/partition/stream_log.h"

namespace sluice::engine {

// Fails unless it can be written, listed and deleted from, so that a slip shows at once.
Result<> probe_archive(Stores& stores, const std::string& url);
// For Stream::alter. Once a segment is archived, the new URL must lead to the same objects.
Result<> check_archive_change(const StreamLog& log, const std::string& new_url);

// Closes a file:/// archive to those who may not read the stream.
Result<> keep_archive_private(const StreamContext& stream, const std::string& url);

// As Stream::archive_copies.
Result<std::vector<ArchiveCopy>> list_archive_copies(const StreamLog& log);

LeaveArchive archive_leaver(Stores& stores);

}  // namespace sluice::engine
