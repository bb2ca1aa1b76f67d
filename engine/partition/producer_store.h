// Keeping a partition's table of producers. A small table is repeated at the start of each segment.
// A large one is in the producers file, where it takes no room from records.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/partition/segment_list.h"

namespace sluice::engine {

// The table from before a segment, or a later one. Empty if it cannot be read.
Result<std::optional<TableCheckpoint>> read_table_before(const SegmentContext& context,
                                                         const SegmentFile& segment);

// The table as of the end of the last of `segments`.
Result<ProducerTable> load_producers(const SegmentContext& context, SegmentList::Segments segments);

// Durably. Every record before `offset` must be flushed.
Result<> write_producers_file(const SegmentContext& context, std::uint64_t offset,
                              const ProducerTable& producers);

}  // namespace sluice::engine
