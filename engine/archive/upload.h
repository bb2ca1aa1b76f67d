#pragma once

#include <cstdint>
#include <functional>

#include "engine/archive/catalog.h"
#include "engine/remote/stub.h"
#include "engine/segment/segment.h"

namespace sluice::engine {

// Is told of each piece's size before it is sent. It may pause, or fail the upload.
using OnUploading = std::function<Result<>(std::size_t)>;

// Puts a sealed segment in the store as it is, damage and all, and checks that it is there.
Result<Stub> upload_segment(const Bucket& bucket, const SegmentContext& context, Segment& segment,
                            std::uint64_t end_offset, std::uint64_t copy_id,
                            const OnUploading& on_uploading);

}  // namespace sluice::engine
