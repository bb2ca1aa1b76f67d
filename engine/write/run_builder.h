#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "engine/format/run_encoder.h"
#include "engine/write/append.h"

namespace sluice::engine {

// Holds the shares that wait for a partition, and decides which of their records make its next run.
// This is where a named producer's old ids are held back.
class RunBuilder {
 public:
  void add(Share share);

  bool empty() const { return waiting_.empty(); }
  bool has_met_stray_keys() const { return has_met_stray_keys_; }
  std::size_t waiting_bytes() const { return waiting_bytes_; }
  std::size_t first_share_bytes() const { return empty() ? 0 : waiting_.front().size_bytes(); }

  // Fills `run` from the first share, and from those after it that fit in `room_bytes`. Moves the
  // marks in `producers` on, and returns the shares. The run may turn out to have no records.
  std::vector<Share> build(RunEncoder& run, std::uint64_t first_offset, std::uint64_t room_bytes,
                           ProducerTable& producers);

  void fail_all(const Error& error);

 private:
  std::deque<Share> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool has_met_stray_keys_ = false;
};

}  // namespace sluice::engine
