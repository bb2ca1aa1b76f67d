#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/runtime.h"
#include "sluice/error.h"

namespace sluice::engine {

// A file, or without one the directory at `path`.
struct FlushTarget {
  static FlushTarget of(std::shared_ptr<io::File> file) { return {file->path(), std::move(file)}; }

  std::string path;
  std::shared_ptr<io::File> file;
};
using FlushTargets = std::vector<FlushTarget>;

// Gathers the flushes that a housekeeper's partitions ask for at about the same time. One that
// several want is made once, and the rest are made all at once, so the device can merge them.
// Threads: its housekeeper.
class SharedFlusher {
 public:
  using Then = io::SureFunction<void(Result<>)>;

  SharedFlusher(io::Runtime& runtime, io::Worker& housekeeper)
      : runtime_(runtime), housekeeper_(housekeeper) {}

  // Flushes after the tasks that are waiting now, which may add to it, and then calls back.
  void flush(FlushTargets targets, Then then);

 private:
  struct Request {
    FlushTargets targets;
    Then then;
    Result<> result;
  };

  void flush_all();

  io::Runtime& runtime_;
  io::Worker& housekeeper_;
  std::vector<Request> requests_;
};

}  // namespace sluice::engine
