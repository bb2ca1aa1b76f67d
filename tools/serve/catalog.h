#pragma once

#include <deque>
#include <expected>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "serve/event_loop.h"
#include "serve/log.h"
#include "serve/served_stream.h"
#include "sluice/engine.h"

namespace sluice::serve {

// The streams in one directory, by the names that clients use. It writes those that clients
// created. It only reads the others, which leaves room for their own writers, until a client
// publishes. Changes take turns, and their callbacks may come from within the call.
class Catalog {
 public:
  using Done = std::move_only_function<void(Code)>;
  using Streams = std::map<std::string, std::shared_ptr<ServedStream>>;

  // `on_gone` is told of each stream that can no longer be used.
  Catalog(EventLoop& loop, Log& log, Engine engine, std::filesystem::path directory,
          std::size_t max_streams, std::function<void(const ServedStream&)> on_gone);

  // Before the loop runs. Makes a missing directory.
  [[nodiscard]] cli::Outcome<> open_all();
  // After it has ended.
  [[nodiscard]] cli::Outcome<> close_all();

  // Catches up with other processes as far as these streams or super streams go. With no names,
  // only looks for new streams.
  void look_for(std::span<const std::string> names, Task then);
  // As of the last look.
  std::expected<Place, Code> place(const std::string& name) const;
  std::expected<std::shared_ptr<ServedStream>, Code> super_stream(const std::string& name) const;
  const Streams& streams() const { return streams_; }

  void make_writable(std::shared_ptr<ServedStream> stream, Done done);
  void create(std::string name, StreamConfig config, Done done);
  void remove(std::shared_ptr<ServedStream> stream, Done done);

 private:
  struct Found {
    std::string directory;
    Result<Stream> stream;
    bool made_by_client = false;
    bool writable = false;
  };
  using Clashes = std::map<std::string, Error>;  // By directory.
  using Survey = Result<std::vector<Found>>;

  // Opens the directories that are not `known`. On a lane.
  Survey survey(const std::set<std::string>& known) const;
  Found open(const std::string& directory) const;
  void refresh(const std::set<std::shared_ptr<ServedStream>>& doubted, Task then);
  void adopt(const std::vector<Found>& found);
  Clashes find_clashes(const std::vector<Found>& found) const;
  Error clash(const std::string& name, const std::string& other_directory) const;
  Result<> adopt_one(const std::string& name, const Found& found, const Clashes& clashes);
  Code take_over(ServedStream& stream, const Stream& writer);
  void add(const std::string& name, Stream handle, bool writable);
  void forget(const std::shared_ptr<ServedStream>& stream);
  Code check_new(const std::string& name, const StreamConfig& config);
  Code why_missing(const std::string& name) const;
  // Logs it.
  Code code_for(const Error& error);

  // `change` ends with end_turn().
  void take_turn(Task change);
  void end_turn();

  EventLoop& loop_;
  Log& log_;
  const Engine engine_;
  const std::filesystem::path directory_;
  const std::size_t max_streams_;
  std::function<void(const ServedStream&)> on_gone_;
  Streams streams_;
  std::map<std::string, Place> places_;
  std::set<std::string> unavailable_;  // Of streams that were warned of, and their partitions.
  std::deque<Task> changes_;           // The first is under way.
};

}  // namespace sluice::serve
