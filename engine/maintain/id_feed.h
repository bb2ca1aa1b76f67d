#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "engine/format/stored_ids.h"
#include "engine/segment/open_segment.h"

namespace sluice::engine {

// The publishing id of one record.
struct RecordId {
  const std::string& producer;
  IdSpan span;
  std::uint64_t token = 0;
};

// Tells a rewrite the publishing ids of the records that it copies out of one segment.
class IdFeed {
 public:
  explicit IdFeed(std::shared_ptr<OpenSegment> segment) : segment_(std::move(segment)) {}

  // For offsets in rising order. The result is valid until the next call.
  Result<std::optional<RecordId>> id_at(std::uint64_t offset);
  // After a call that found none: no offset before this has one.
  std::uint64_t next_possible_offset() const {
    return spans_.empty() ? read_up_to_ : spans_.front().span.first_offset;
  }

 private:
  struct NamedSpan {
    std::string producer;
    IdSpan span;
    // Of its last id. Only a producer's last in each run has one.
    std::uint64_t token = ProducerMark::kLostToken;
  };

  std::shared_ptr<OpenSegment> segment_;
  std::deque<NamedSpan> spans_;  // By offset.
  std::uint64_t read_up_to_ = 0;
};

}  // namespace sluice::engine
