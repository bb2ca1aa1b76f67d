// What `read` and `copy` say on standard error about their reading.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "sluice/engine.h"
#include "sluice/reader.h"

namespace sluice::cli {

// Names --skip-damaged, if that is a way out.
Outcome<Slice> advise_on_damage(Result<Slice> slice, bool skip_damaged);

// Warns if the slice tells of records that expired, are damaged or were taken back, or of
// deletions that were missed.
void warn_of_loss(const Slice& slice);

void warn_of_slips(const std::vector<std::string>& unmatched_names,
                   const std::vector<std::string>& type_hints);

// Warns of the names in --where that no record had, or had only with another type, by what a
// Reader, Consumer or Copier has read. False if there has been no record to judge by.
template <typename Source>
bool hint_at_slips(const Source& source) {
  if (source.stats().chunks_read == 0) return false;
  warn_of_slips(source.unmatched_names(), source.type_hints());
  return true;
}

// Makes the line of --stats the last on standard error, whatever the outcome.
Outcome<> end_with_stats(Outcome<> outcome, const ReaderStats& stats, const EngineInfo& engine,
                         std::chrono::steady_clock::time_point start);

}  // namespace sluice::cli
