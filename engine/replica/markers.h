// A log's markers say where each of its epochs begins. Two logs that share an epoch agree up to
// where it ends in either, since one leader made all its runs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sluice/replica.h"

namespace sluice::engine {

bool are_in_order(std::span<const LogPoint> markers);

// Those that a log which ends there has. There is at least one.
std::vector<LogPoint> markers_reached(std::span<const LogPoint> markers, std::uint64_t end_offset);

// Adds one at the log's end, and drops those that no replica needs.
std::vector<LogPoint> with_new_marker(const ReplicaState& log, std::uint32_t epoch);

// How far the log is the same as the leader's.
std::uint64_t agreed_offset(const ReplicaState& log, std::span<const LogPoint> leaders);

}  // namespace sluice::engine
