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
#include "server/broker/served_stream.h"
#include "server/broker/survey.h"
#include "server/net/event_loop.h"
#include "server/net/log.h"
#include "sluice/engine.h"

namespace sluice::server {

// The catalog's answer, which each protocol has its own codes for. The log has the details.
enum class CatalogAnswer { kDone, kMissing, kExists, kUnavailable, kForbidden, kRefused, kFailed };

// The streams in one directory, by the names that clients use. It writes those that clients
// created. It only reads the others, which leaves room for their own writers, until a client
// publishes. Changes take turns, and their callbacks may come from within the call.
class Catalog {
 public:
  using Done = std::move_only_function<void(CatalogAnswer)>;
  using Streams = std::map<std::string, std::shared_ptr<ServedStream>>;

  struct Setup {
    std::filesystem::path directory;
    std::size_t max_served = 0;
    std::function<bool()> may_create;
    // Told of each stream that can no longer be used.
    std::function<void(const ServedStream&)> on_gone;
  };

  Catalog(EventLoop& loop, Log& log, Engine engine, Setup setup);

  // Before the loop runs. Makes a missing directory.
  [[nodiscard]] cli::Outcome<> open_all();
  // After it has ended.
  [[nodiscard]] cli::Outcome<> close_all();

  // Catches up with the streams that other processes have made, altered or deleted.
  void refresh(Task then);
  // The same, but only if it may matter to these partitions or super streams.
  void look_for(std::span<const std::string> names, Task then);
  // Of a stream that the server writes.
  void take_in_guest_change(const std::filesystem::path& directory, GuestChange change);
  // Such as the damage that the scrub has found.
  void log_new_notices();

  // As of the last look.
  std::expected<ServedPartition, CatalogAnswer> partition(const std::string& name) const;
  std::expected<std::shared_ptr<ServedStream>, CatalogAnswer> super_stream(
      const std::string& name) const;
  const Streams& streams() const { return streams_; }

  void make_writable(std::shared_ptr<ServedStream> stream, Done done);
  // kExists if it is there with the same limits, and kRefused if with others.
  void create(std::string name, StreamConfig config, Done done);
  void remove(std::shared_ptr<ServedStream> stream, Done done);

 private:
  bool is_up_to_date(const std::string& name) const;
  void take_in(const Survey& survey);
  Result<> adopt(const std::string& name, const Survey::Found& found);
  CatalogAnswer take_over(ServedStream& stream, const Result<Stream>& writer);
  void add(const std::string& name, Stream handle, std::optional<FileStamp> read_only_stamp);
  void log_new_notices(ServedStream& stream);
  void unlist(const std::shared_ptr<ServedStream>& stream);
  void announce_gone();
  CatalogAnswer check_new(const std::string& name, const StreamConfig& config);
  CatalogAnswer why_missing(const std::string& name) const;
  // Logs it.
  CatalogAnswer answer_to(const Error& error);

  // `change` ends with end_turn().
  void take_turn(Task change);
  void end_turn();

  EventLoop& loop_;
  Log& log_;
  const Engine engine_;
  const std::filesystem::path directory_;
  const std::size_t max_served_;
  const std::function<bool()> may_create_;
  Streams streams_;
  std::map<std::string, ServedPartition> partitions_;
  std::set<std::string> unavailable_;  // Of streams that were warned of, and their partitions.
  std::deque<Task> changes_;           // The first is under way.

  std::function<void(const ServedStream&)> on_gone_;
  std::vector<std::shared_ptr<ServedStream>> unannounced_;  // Gone, and `on_gone_` has yet to hear.
  std::unique_ptr<Trigger> announcement_;
};

}  // namespace sluice::server
