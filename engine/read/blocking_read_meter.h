#pragma once

#include <cstdint>

#include "io/disk.h"
#include "sluice/reader.h"

namespace sluice::engine {

// Adds what its thread reads from files while it exists, which is indexes and headers.
class BlockingReadMeter {
 public:
  explicit BlockingReadMeter(ReaderStats& stats)
      : stats_(stats), before_(io::bytes_read_by_this_thread()) {}
  BlockingReadMeter(const BlockingReadMeter&) = delete;
  BlockingReadMeter& operator=(const BlockingReadMeter&) = delete;
  ~BlockingReadMeter() { stats_.bytes_read += io::bytes_read_by_this_thread() - before_; }

 private:
  ReaderStats& stats_;
  std::uint64_t before_;
};

}  // namespace sluice::engine
