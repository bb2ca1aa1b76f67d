#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "server/broker/served_stream.h"
#include "server/net/event_loop.h"
#include "server/net/log.h"

namespace sluice::server {

// Shows other processes which consumer names clients are reading under: `info` calls them active,
// and they cannot be reset or deleted. Clients that use one name on one partition share its hold.
class HeldNames {
 public:
  // The name is held until the last copy is gone.
  using Token = std::shared_ptr<void>;

  HeldNames(EventLoop& loop, Log& log) : loop_(loop), log_(log) {}

  std::size_t size() const { return holds_.size(); }
  std::size_t descriptors() const { return descriptors_; }
  bool contains(const ServedPartition& partition, const std::string& name) const {
    return holds_.contains({partition, name});
  }
  // Takes effect in its turn on Lane::kOffsets. A name that cannot be held, as in a directory that
  // the server may not write, is logged: that is no reason to keep a client from reading.
  // Not for a replicated stream, which keeps no names in its directory.
  Token hold(const ServedPartition& partition, const std::string& name);

 private:
  using Owner = std::pair<ServedPartition, std::string>;
  class Hold;

  EventLoop& loop_;
  Log& log_;
  std::map<Owner, std::weak_ptr<Hold>> holds_;
  std::size_t descriptors_ = 0;
};

}  // namespace sluice::server
