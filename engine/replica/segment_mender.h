#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/maintain/segment_builder.h"
#include "engine/stream/open_stream.h"
#include "sluice/replica.h"

namespace sluice::engine {

// As Mender.
class SegmentMender {
 public:
  static Result<std::unique_ptr<SegmentMender>> start(std::shared_ptr<OpenStream> stream,
                                                      std::uint32_t partition,
                                                      std::uint64_t damaged_offset);

  Result<std::optional<OffsetRange>> advance();
  Result<> take(const Parcel& parcel);
  Result<> trim(std::uint64_t others_first_offset);

 private:
  SegmentMender(std::shared_ptr<OpenStream> stream, std::uint32_t partition)
      : stream_(std::move(stream)), log_(*stream_->log->partitions()[partition]) {}

  Result<> add(const Parcel& parcel, bool is_own);
  Result<> finish();
  bool is_unchanged(const Snapshot& snapshot) const;
  std::unexpected<Error> needs_whole_copy(const char* why) const;

  const std::shared_ptr<OpenStream> stream_;
  PartitionLog& log_;
  std::shared_ptr<Segment> segment_;
  OffsetRange left_;
  std::unique_ptr<SegmentBuilder> builder_;  // Null if there is nothing to do.
  bool has_taken_any_ = false;
  bool has_gaps_ = false;
};

}  // namespace sluice::engine
