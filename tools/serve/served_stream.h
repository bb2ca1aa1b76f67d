#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "serve/consumer_group.h"
#include "serve/naming.h"
#include "sluice/stream.h"

namespace sluice::serve {

class Outlet;

// A stream in the served directory, with what the connections share of it.
struct ServedStream {
  std::string name;
  Stream handle;  // Copy it to use it on a lane.
  bool writable = false;
  Naming naming;
  std::size_t max_record_bytes = 0;
  bool compacted = false;
  bool gone = false;  // It is deleted, or about to be.
  // For each partition, the offset of the newest record that the server has seen.
  std::vector<std::uint64_t> newest_offsets;
  std::map<std::string, std::weak_ptr<Outlet>> outlets;                   // By publisher name.
  std::map<std::pair<std::uint32_t, std::string>, ConsumerGroup> groups;  // By partition and name.
};

// What the protocol calls a stream: one partition.
struct Place {
  std::shared_ptr<ServedStream> stream;
  std::uint32_t partition = 0;

  const std::string& name() const { return stream->naming.partitions[partition]; }
  void note_offset(std::uint64_t offset) const {
    stream->newest_offsets[partition] = std::max(stream->newest_offsets[partition], offset);
  }
  friend auto operator<=>(const Place&, const Place&) = default;
};

}  // namespace sluice::serve
