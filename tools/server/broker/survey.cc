#include "server/broker/survey.h"

#include <fmt/core.h>

#include "common/outcome.h"
#include "common/text.h"
#include "server/broker/naming.h"
#include "sluice/replica.h"

namespace sluice::server {
namespace {

namespace fs = std::filesystem;

Result<std::set<std::string>> list_unknown(const fs::path& served, const Survey::Known& known) {
  std::set<std::string> directories;
  std::error_code error;
  for (fs::directory_iterator entry(served, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    std::error_code dangling_link;
    const std::string name = entry->path().filename();
    if (!known.contains(name) && name != kFileSystemsOwnDirectory &&
        entry->is_directory(dangling_link)) {
      directories.insert(name);
    }
  }
  if (!error) return directories;
  return std::unexpected(
      Error{ErrorCode::kIo, "cannot list " + served.native() + ": " + error.message()});
}

// The order of directories must not settle a clash: a restart could then give a name, and the
// messages confirmed under it, to another stream. Only a stream that a client created outranks one.
void mark_clashes(const fs::path& served, std::vector<Survey::Found>& found) {
  using Claims = std::map<std::string, Survey::Found*>;
  const auto rank = [](const Survey::Found& each) {
    return is_made_by_client(each.stream->config());
  };
  const auto claim = [&](Claims& claims, const std::string& name, Survey::Found& claimant) {
    const auto [first, is_new] = claims.emplace(name, &claimant);
    if (is_new) return;
    Survey::Found& holder = *first->second;
    if (!claimant.clash) claimant.clash = name_clash(served, name, holder.directory);
    if (!holder.clash && rank(holder) == rank(claimant)) {
      holder.clash = name_clash(served, name, claimant.directory);
    }
  };
  Claims stream_names;
  Claims partition_names;
  for (const bool made_by_client : {true, false}) {
    for (Survey::Found& each : found) {
      if (!each.stream || is_replicated(*each.stream) || rank(each) != made_by_client) continue;
      const std::string name = name_of_directory(each.directory);
      claim(stream_names, name, each);
      const Naming naming = naming_of(name, each.stream->config());
      for (const std::string& partition : naming.partitions)
        claim(partition_names, partition, each);
    }
  }
}

}  // namespace

FileStamp stamp_of_stream(const fs::path& stream_directory) {
  return FileStamp::of(stream_directory / "config");
}

Error name_clash(const fs::path& served, const std::string& name,
                 const std::string& other_directory) {
  return {ErrorCode::kAlreadyExists,
          fmt::format("the directory {} claims the name {} too; move one of the two out of {}",
                      cli::excerpt(other_directory), cli::excerpt(name), served.native())};
}

Result<Survey> Survey::take(const Engine& engine, const fs::path& served, const Known& known,
                            std::size_t max_streams, bool in_cluster) {
  Survey survey;
  for (const auto& [directory, stamp] : known) {
    if (stamp && *stamp != stamp_of_stream(served / directory)) survey.changed.insert(directory);
  }
  std::set<std::string> directories = SLUICE_TRY(list_unknown(served, known));
  if (in_cluster) std::erase_if(directories, is_kept_by_cluster);
  directories.insert(survey.changed.begin(), survey.changed.end());
  const Error too_many{ErrorCode::kLimitExceeded,
                       fmt::format("there are {} streams; raise ulimit -Hn", max_streams)};
  std::size_t streams = known.size();
  for (const std::string& directory : directories) {
    const bool is_new = !known.contains(directory);
    const FileStamp stamp = stamp_of_stream(served / directory);
    Result<Stream> stream =
        is_new && streams >= max_streams
            ? std::unexpected(too_many)
            : engine.open(served / directory, {.read_only = true, .scrub = true});
    if (is_new && stream) ++streams;
    survey.found.push_back({directory, stamp, std::move(stream)});
  }
  mark_clashes(served, survey.found);
  return survey;
}

}  // namespace sluice::server
