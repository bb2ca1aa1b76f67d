#pragma once

#include <cstdint>
#include <optional>

#include "engine/consume/live_keys.h"
#include "engine/consume/record_filter.h"
#include "sluice/copier.h"

namespace sluice::engine {

// Decides what a copy appends for each record of its source: the record, as the transform leaves
// it, a tombstone in its place, or nothing.
class Drafter {
 public:
  // `options` has to outlive it.
  Drafter(const Stream& source, const Stream& destination, const CopyOptions& options,
          const Filter& filter);

  // Whether the destination is to hold the source's live keys, and no others.
  bool mirrors() const { return mirrors_; }
  // Whether it has to see the records that fail the filter, to delete their keys.
  bool deletes_leavers() const { return mirrors_ && (own_filter_ || options_.transform); }
  // The filter, if the Drafter applies it. The reader must then apply none.
  const std::optional<RecordFilter>& own_filter() const { return own_filter_; }

  // Null if there is nothing to append; else valid until the next call. All that it drafts must
  // reach the destination, and with deletes_leavers() it must not see a record that has.
  Result<Draft*> draft(const RecordView& record);

  // After the destination's keys were changed some other way.
  void forget_keys() { held_keys_.reset(); }

 private:
  Result<bool> transform(const RecordView& record);
  Result<Draft*> mirror(const RecordView& record, bool wanted);

  const Stream destination_;
  const CopyOptions& options_;
  const bool mirrors_;
  std::optional<RecordFilter> own_filter_;
  // The destination's live keys. Only these get tombstones, so that it learns of no others.
  std::optional<KeySet> held_keys_;
  Draft draft_;
};

}  // namespace sluice::engine
