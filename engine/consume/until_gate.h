#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "engine/directory/stream_context.h"
#include "sluice/consumer.h"

namespace sluice::engine {

// Applies a Filter::until that moves. A Reader would pass over a record that is only too new, and
// the position stored after it would skip it for good. The gate has its partition wait instead.
class UntilGate {
 public:
  struct Stop {
    std::size_t records_before = 0;
    io::Deadline until = io::kNever;
  };

  UntilGate(StreamContext& source, const ReaderOptions& reading,
            const std::optional<std::string>& filter_label, UntilMoves moves);

  // `filter` without what the gate applies.
  Filter remainder_of(Filter filter) const;

  // At the slice's first record that is too new, if it has one.
  std::optional<Stop> find_stop(const Slice& slice);

 private:
  StreamContext& source_;
  const std::optional<Time> first_until_;  // Empty if the gate has nothing to do.
  const bool advances_;
  const io::Deadline started_ = std::chrono::steady_clock::now();
  std::set<std::uint32_t> reported_partitions_;
};

}  // namespace sluice::engine
