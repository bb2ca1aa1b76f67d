// Finding the streams in the served directory. All of it blocks.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/broker/file_stamp.h"
#include "sluice/engine.h"

namespace sluice::server {

// Changes when a stream is altered, deleted or made anew.
FileStamp stamp_of_stream(const std::filesystem::path& stream_directory);

// Says that two directories in `served` claim one name.
Error name_clash(const std::filesystem::path& served, const std::string& name,
                 const std::string& other_directory);

// How a directory differs from what is known of it.
struct Survey {
  // By directory name. A stream that the server writes has no stamp: nobody else can change it.
  using Known = std::map<std::string, std::optional<FileStamp>>;

  struct Found {
    std::string directory;
    FileStamp stamp;
    Result<Stream> stream;       // Read-only.
    std::optional<Error> clash;  // With another of those found.
  };

  // Opens no more than bring the streams to `max_streams`. `in_cluster` passes over the directories
  // that a cluster keeps for itself.
  static Result<Survey> take(const Engine& engine, const std::filesystem::path& served,
                             const Known& known, std::size_t max_streams, bool in_cluster);

  std::set<std::string> changed;  // Of the known, those whose stamp no longer holds.
  std::vector<Found> found;       // The directories that are new or changed.
};

}  // namespace sluice::server
