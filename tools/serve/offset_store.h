#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "serve/event_loop.h"
#include "serve/log.h"
#include "serve/served_stream.h"

namespace sluice::serve {

// Clients' stored offsets, as the positions of named consumers. A client's offset is the last that
// it has passed, and a position is the next to read.
class OffsetStore {
 public:
  using Queried = Result<std::optional<std::uint64_t>>;

  OffsetStore(EventLoop& loop, Log& log) : loop_(loop), log_(log) {}

  // Written soon, unless a later one replaces it first. False if many are waiting: then the caller
  // should make no more until when_written.
  [[nodiscard]] bool store(const Place& place, const std::string& name, std::uint64_t offset);
  // Each of these comes after the stores so far.
  void when_written(Task then);
  void query(const Place& place, const std::string& name,
             std::move_only_function<void(Queried)> then);

 private:
  struct Unwritten {
    Stream stream;
    std::uint64_t offset = 0;
  };
  // A stream's path, a partition and a name.
  using Owner = std::tuple<std::string, std::uint32_t, std::string>;

  // On the lane. Returns a failure, if there was any.
  Result<> write_all();

  EventLoop& loop_;
  Log& log_;
  std::mutex mutex_;
  std::map<Owner, Unwritten> unwritten_;
};

}  // namespace sluice::serve
