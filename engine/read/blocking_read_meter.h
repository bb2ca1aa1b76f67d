#pragma once

#include <cstdint>

#include "engine/remote/remote_object.h"
#include "io/disk.h"
#include "sluice/reader.h"

namespace sluice::engine {

// Adds what its thread reads from files while it exists, which is indexes and headers, and all that
// it asks of an archive.
class BlockingReadMeter {
 public:
  explicit BlockingReadMeter(ReaderStats& stats)
      : stats_(stats), before_(io::bytes_read_by_this_thread()) {}
  BlockingReadMeter(const BlockingReadMeter&) = delete;
  BlockingReadMeter& operator=(const BlockingReadMeter&) = delete;
  ~BlockingReadMeter() {
    stats_.bytes_read += io::bytes_read_by_this_thread() - before_;
    const RemoteTraffic now = remote_traffic_of_this_thread();
    stats_.remote_requests += now.requests - remote_before_.requests;
    stats_.remote_bytes += now.bytes - remote_before_.bytes;
  }

 private:
  ReaderStats& stats_;
  std::uint64_t before_;
  RemoteTraffic remote_before_ = remote_traffic_of_this_thread();
};

}  // namespace sluice::engine
