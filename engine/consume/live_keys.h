// The keys of compacted streams, for a copy that has to end up with the same ones as its source.
#pragma once

#include <string>
#include <unordered_set>

#include "sluice/stream.h"

namespace sluice::engine {

using KeySet = std::unordered_set<std::string>;

// Those whose newest record is not a tombstone.
Result<KeySet> live_keys(const Stream& stream);

// The live keys of `copy` of which `source` has no record at all.
Result<KeySet> orphaned_keys(const Stream& copy, const Stream& source);

// Returns once a tombstone is confirmed for each.
Result<> delete_keys(const Stream& stream, const KeySet& keys);

}  // namespace sluice::engine
