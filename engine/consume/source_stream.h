// What consumers and copies need to know of the stream that they read.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/consume/position_file.h"
#include "engine/stream/open_stream.h"
#include "sluice/positions.h"

namespace sluice::engine {

inline OpenStream& open_of(const Stream& stream) { return *detail::Access::state(stream)->open; }
inline StreamContext& context_of(const Stream& stream) { return open_of(stream).log->context(); }
inline PartitionLog& log_of(const Stream& stream, std::uint32_t partition) {
  return *open_of(stream).log->partitions()[partition];
}

// Checks the name.
Result<PositionFile::Identity> identify(PositionFile::Kind kind, std::string_view name,
                                        const Stream& stream);

Result<> check_partition(const Stream& stream, std::uint32_t partition);
// In order and each once; all, if none is wanted.
Result<std::vector<std::uint32_t>> select_partitions(const Stream& stream,
                                                     std::span<const std::uint32_t> wanted);
// Refuses what a Reader would, and positions to resume from.
Result<> check_reading(const Stream& stream, const ReaderOptions& reading);

// Where a reader would start now. A time that no record has reached means the end.
Result<Position> locate(const Stream& stream, std::uint32_t partition, From from);

Result<Lag> measure_lag(const Stream& stream, const Position& position);

}  // namespace sluice::engine
