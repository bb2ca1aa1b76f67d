#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/quantities.h"
#include "common/stop.h"
#include "common/stream_access.h"
#include "common/table.h"
#include "common/text.h"
#include "sluice/replica.h"

namespace sluice::cli {
namespace {

struct ListOptions {
  std::string directory;
  bool json = false;
};

void declare_flags(Flags& flags, ListOptions& options) {
  flags.value("DIR", text_syntax(""), options.directory, "The directory that holds the streams")
      .required();
  flags.toggle("--json", options.json, "Print JSON");
}

namespace fs = std::filesystem;

struct Listed {
  std::string name;
  std::size_t partitions = 0;
  StreamTotals totals;
};

Outcome<std::vector<fs::path>> subdirectories(const std::string& directory) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    std::error_code dangling_link;
    if (entry->is_directory(dangling_link)) paths.push_back(entry->path());
  }
  if (error) {
    return fail("cannot list {}: {}; name the directory that holds the streams", directory,
                error.message());
  }
  std::ranges::sort(paths);
  return paths;
}

Result<Listed> describe_stream(const Engine& engine, const fs::path& path) {
  Stream opened = SLUICE_TRY(engine.open(path, {.read_only = true}));
  // A cluster keeps a stream of its own under such a name.
  if (path.filename().native().starts_with('.') && is_replicated(opened))
    return std::unexpected(Error{ErrorCode::kNotFound});
  const ReportingStream stream(engine, std::move(opened));
  const StreamInfo info = SLUICE_TRY(stream->info());
  return Listed{path.filename(), info.partitions.size(), add_up(info)};
}

std::string as_json(const std::vector<Listed>& streams) {
  std::vector<std::string> objects;
  objects.reserve(streams.size());
  for (const Listed& stream : streams) {
    objects.push_back(fmt::format(R"({{"name":{},"partitions":{},"records":{},"bytes":{}}})",
                                  json_string(stream.name), stream.partitions,
                                  stream.totals.records, stream.totals.bytes));
  }
  return fmt::format("[{}]\n", join(objects, ","));
}

std::string as_text(const std::vector<Listed>& streams) {
  if (streams.empty()) return {};
  std::vector<std::vector<std::string>> rows{{"stream", "partitions", "records", "size"}};
  for (const Listed& stream : streams) {
    rows.push_back({stream.name, std::to_string(stream.partitions),
                    std::to_string(stream.totals.records), format_size(stream.totals.bytes)});
  }
  return format_table(std::move(rows));
}

Outcome<> run(const ListOptions& options) {
  const std::vector<fs::path> paths = SLUICE_TRY(subdirectories(options.directory));
  const Engine engine = SLUICE_TRY(start_engine());
  std::vector<Listed> streams;
  std::uint64_t unreadable = 0;
  for (const fs::path& path : paths) {
    if (stop_requested()) return stopped("stopped by a signal before the list was complete");
    if (Result<Listed> stream = describe_stream(engine, path)) {
      streams.push_back(*std::move(stream));
    } else if (stream.error().code != ErrorCode::kNotFound) {
      warn(stream.error().message);
      // A directory that is closed to this user, such as lost+found, may be no stream at all.
      if (stream.error().code != ErrorCode::kPermissionDenied) ++unreadable;
    }
  }
  SLUICE_TRY(print(options.json ? as_json(streams) : as_text(streams)));
  if (unreadable > 0) return fail("{} could not be listed", counted(unreadable, "stream"));
  if (streams.empty()) {
    say(engine.open(options.directory, {.read_only = true})
            ? fmt::format("{0} is itself a stream; see sluice info {0}", options.directory)
            : fmt::format("there are no streams in {}", options.directory));
  }
  return {};
}

}  // namespace

Command list_command() {
  return make_command<ListOptions>("list", "Show the streams in a directory", "/var/lib/streams",
                                   declare_flags, run);
}

}  // namespace sluice::cli
