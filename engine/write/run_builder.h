#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "engine/format/run_encoder.h"
#include "engine/format/stored_ids.h"
#include "engine/write/append.h"

namespace sluice::engine {

struct BuiltRun {
  std::vector<Share> shares;
  std::uint32_t record_count = 0;        // It may turn out to have none.
  std::unique_ptr<EncodedPart> encoded;  // Null if the records are in the RunEncoder.
  std::string stored_ids;
};

// Holds the shares that wait for a partition, and decides which of their records make its next run.
// This is where a named producer's old ids are held back.
class RunBuilder {
 public:
  void add(Share share);

  bool empty() const { return waiting_.empty(); }
  bool has_met_stray_keys() const { return has_met_stray_keys_; }
  std::size_t waiting_bytes() const { return waiting_bytes_; }
  std::size_t first_share_bytes() const { return empty() ? 0 : waiting_.front().size_bytes(); }

  // Takes the first share, and those after it that fit in `room_bytes`; one that is encoded stays
  // alone. Moves the marks in `producers` on.
  BuiltRun build(RunEncoder& run, std::uint64_t first_offset, std::uint64_t room_bytes,
                 ProducerTable& producers);

  // Returns how many there were.
  std::size_t fail_all(const Error& error);

 private:
  Share take_first();

  std::deque<Share> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool has_met_stray_keys_ = false;
};

}  // namespace sluice::engine
