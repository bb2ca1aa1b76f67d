// The blocking work around a partition's appends, which its housekeeper does.
#pragma once

#include <cstdint>
#include <memory>

#include "engine/partition/partition_log.h"
#include "engine/write/write_head.h"

namespace sluice::engine {

// Open and locked.
Result<std::shared_ptr<io::File>> open_segment_for_writing(StreamContext& stream,
                                                           std::uint32_t partition,
                                                           std::uint64_t base_offset);

// These three need every run of `head` to be flushed and confirmed.
// Seals the last segment, if there is one, and starts the next.
Result<> roll_segment(PartitionLog& log, WriteHead& head);
// Gives back the segment's descriptor, and the space that was set aside beyond its end.
void release_segment(WriteHead& head);
// Publishes the partition as closed. The state file is left for the caller to sync.
Result<> close_partition(PartitionLog& log, WriteHead& head);

// Sets aside as much of `range` as the disk can easily spare, when `sharers` files want the same.
void preallocate(io::Disk& disk, io::File& file, io::ByteRange range, std::uint32_t sharers);

// Writes the last segment's full index pages. An index can be rebuilt, so failing to is no error.
void store_index_pages(PartitionLog& log);

}  // namespace sluice::engine
