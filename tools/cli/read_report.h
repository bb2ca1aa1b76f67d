// What `read` and `copy` say on standard error about their reading.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "sluice/engine.h"
#include "sluice/reader.h"
#include "sluice/stream.h"

namespace sluice::cli {

// Names --skip-damaged, if that is a way out.
Outcome<Slice> advise_on_damage(Result<Slice> slice, bool skip_damaged);

// Warns if the slice tells of records that expired, are damaged or were taken back.
void warn_of_loss(const Slice& slice);

// Warns of the names in --where that no record had. False if there has been no record to judge by.
bool hint_at_names(const ReaderStats& stats, const std::vector<std::string>& unmatched_names);

// Makes the line of --stats the last on standard error, whatever the outcome.
Outcome<> end_with_stats(Outcome<> outcome, const ReaderStats& stats, const EngineInfo& engine,
                         std::chrono::steady_clock::time_point start);

[[nodiscard]] Outcome<> warn_of_positions_past_the_end(const Stream& stream,
                                                       const std::string& name);

}  // namespace sluice::cli
