#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/broker/consumer_group.h"
#include "server/broker/file_stamp.h"
#include "server/broker/naming.h"
#include "server/net/event_loop.h"
#include "sluice/stream.h"

namespace sluice::server {

class Feed;
class SharedProducer;
class Subscription;

// A stream in the served directory, with what the connections share of it.
struct ServedStream {
  struct PartitionUse {
    std::uint64_t newest_offset = 0;  // Of the records that the server has seen.
    std::size_t unnamed_subscriptions = 0;
  };

  std::string name;
  Stream handle;               // Copy it to use it on a lane.
  unsigned handles_taken = 0;  // In place of the first.
  bool writable = false;
  bool gone = false;  // It is deleted, or about to be.
  Naming naming;
  // As of the catalog's last look. A read-only handle does not see another process's `alter`.
  StreamConfig config;
  FileStamp config_stamp;
  Clock::time_point next_retention_check;
  std::vector<std::string> logged_notices;
  std::vector<PartitionUse> partitions;
  std::set<Subscription*> subscriptions;             // Each enters and removes itself.
  std::map<std::string, std::weak_ptr<Feed>> feeds;  // By what they send.
  std::map<std::string, std::weak_ptr<SharedProducer>> producers;         // By publisher name.
  std::map<std::pair<std::uint32_t, std::string>, ConsumerGroup> groups;  // By partition and name.
};

// What a client publishes and subscribes to.
struct ServedPartition {
  std::shared_ptr<ServedStream> stream;
  std::uint32_t number = 0;

  const std::string& name() const { return stream->naming.partitions[number]; }
  ServedStream::PartitionUse& use() const { return stream->partitions[number]; }
  void note_offset(std::uint64_t offset) const {
    use().newest_offset = std::max(use().newest_offset, offset);
  }
  friend auto operator<=>(const ServedPartition&, const ServedPartition&) = default;
};

}  // namespace sluice::server
