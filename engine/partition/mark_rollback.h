#pragma once

#include <cstdint>

#include "engine/format/producer_table.h"
#include "engine/partition/snapshot.h"

namespace sluice::engine {

// What the snapshot's table of producers was before the record at `offset`. Fails with kDamaged if
// the ids of the records from there on cannot all be read, and with kInvalidArgument among records
// that share an id.
Result<ProducerTable> roll_back_marks(const Snapshot& snapshot, ProducerTable producers,
                                      std::uint64_t offset);

}  // namespace sluice::engine
