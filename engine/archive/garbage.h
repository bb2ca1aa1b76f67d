// What of a stream's objects no copy needs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/archive/catalog.h"

namespace sluice::engine {

// The keys of the segments that `is_needed` and the other copies' catalogs all do without. What
// another copy has uploaded is its own to judge, for as long as it has a catalog. This also
// discards unfinished uploads, so `own_copy` must have none under way.
Result<std::vector<std::string>> find_garbage(
    const Bucket& bucket, std::uint64_t stream_id, std::uint64_t own_copy,
    const std::function<bool(const SegmentKey&)>& is_needed);

// False if it had none.
Result<bool> remove_catalogs(const Bucket& bucket, std::uint64_t stream_id, std::uint64_t copy_id);

}  // namespace sluice::engine
