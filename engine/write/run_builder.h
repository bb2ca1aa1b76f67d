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
#include "engine/write/condition_checker.h"

namespace sluice::engine {

// A run takes whole batches up to this size, or one larger batch.
inline constexpr std::size_t kMaxGatheredBytes = std::size_t{1152} << 10;

struct BuiltRun {
  std::uint32_t record_count = 0;        // It may turn out to have none.
  std::unique_ptr<EncodedPart> encoded;  // Null if the records are in the RunEncoder.
  std::string stored_ids;
};

// Holds the shares that wait for a partition, and decides which of their records make its next run.
// This is where a named producer's old ids, and batches whose conditions fail, are held back.
class RunBuilder {
 public:
  explicit RunBuilder(ConditionChecker& conditions) : conditions_(conditions) {}

  void add(Share share);

  bool empty() const { return waiting_.empty(); }
  const std::deque<Share>& waiting() const { return waiting_; }
  // False while its conditions cannot be checked.
  bool first_is_ready() const { return !empty() && conditions_.can_check(waiting_.front()); }
  bool has_met_stray_keys() const { return has_met_stray_keys_; }
  std::size_t waiting_bytes() const { return waiting_bytes_; }
  std::size_t first_share_bytes() const { return empty() ? 0 : waiting_.front().size_bytes(); }

  // Moves the first share to `taken`, and those after it that are ready and fit in `room_bytes`;
  // one that is encoded stays alone. Moves the marks in `producers` on.
  BuiltRun build(RunEncoder& run, std::uint64_t first_offset, std::uint64_t room_bytes,
                 ProducerTable& producers, std::vector<Share>& taken);

  // Returns how many there were.
  std::size_t fail_all(const Error& error);

 private:
  Share& take_first(std::vector<Share>& taken);
  bool take_as_encoded(Share& share, std::uint64_t first_offset, BuiltRun& built);

  ConditionChecker& conditions_;
  std::deque<Share> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool has_met_stray_keys_ = false;
};

}  // namespace sluice::engine
