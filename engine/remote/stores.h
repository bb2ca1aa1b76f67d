#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "engine/directory/layout.h"
#include "engine/remote/range_cache.h"
#include "io/runtime.h"
#include "sluice/engine.h"

namespace sluice::engine {

// What an engine's streams share of their archives.
// Threads: any but a worker.
class Stores {
 public:
  Stores(io::Runtime& runtime, const EngineOptions& options)
      : runtime_(runtime),
        open_store_(options.open_store),
        logs_(options.archive_cache_bytes / 2),
        indexes_(options.archive_cache_bytes / 2) {}

  // Streams with one URL get one store, and so share its connections.
  Result<std::shared_ptr<ObjectStore>> open(const std::string& url);

  io::Runtime& runtime() const { return runtime_; }
  // Apart, so that a long replay does not push out the indexes that it is about to need.
  RangeCache& log_cache() { return logs_; }
  RangeCache& index_cache() { return indexes_; }

  // Ends the fetches that are still under way when the engine stops.
  void stop() { stop_.request_stop(); }
  std::stop_token stop_token() const { return stop_.get_token(); }

 private:
  io::Runtime& runtime_;
  const OpenStore open_store_;
  RangeCache logs_;
  RangeCache indexes_;
  std::stop_source stop_;

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<ObjectStore>> by_url_;
};

// A stream's way to its archive. It goes by the stored config, which another process may alter.
// Threads: any but a worker.
class ArchiveLink {
 public:
  ArchiveLink(Stores& stores, Layout layout) : stores_(stores), layout_(std::move(layout)) {}

  Stores& stores() const { return stores_; }
  Result<std::shared_ptr<ObjectStore>> store();
  // Has the next call read the config again.
  void doubt_url() { is_doubted_ = true; }

 private:
  Stores& stores_;
  const Layout layout_;
  std::atomic<bool> is_doubted_ = true;
  std::mutex mutex_;
  std::shared_ptr<ObjectStore> store_;
};

}  // namespace sluice::engine
