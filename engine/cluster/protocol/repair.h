#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/cluster/protocol/partition_context.h"

namespace sluice::cluster {

// Mends one damaged segment, asking the other members in turn for what it lacks.
class Repair {
 public:
  Repair(PartitionContext& context, std::uint64_t damaged_offset);

  void review();
  void take(const Fetched& fetched, std::shared_ptr<const std::string> body);

  // Set once it is over. kUnsupported means that only a whole new copy will do.
  const std::optional<Result<>>& outcome() const { return outcome_; }

 private:
  void go_on(Result<std::optional<OffsetRange>> wanted);

  PartitionContext& context_;
  // It is made, used and mostly dropped on the lane.
  std::shared_ptr<std::optional<Mender>> mender_ = std::make_shared<std::optional<Mender>>();
  std::optional<OffsetRange> wanted_;  // Empty while the lane is at work.
  std::size_t source_ = 0;             // Among the members.
  Uptime next_fetch_{};
  bool has_fetched_ = false;
  std::optional<Result<>> outcome_;
  Life life_;
};

// Answers a Fetch.
void serve_fetch(PartitionContext& context, const Life& owner, const std::string& peer,
                 const Fetch& fetch);

}  // namespace sluice::cluster
