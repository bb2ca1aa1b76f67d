#include "engine/consume/drafter.h"

#include <exception>
#include <string>
#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {

Drafter::Drafter(const Stream& source, const Stream& destination, const CopyOptions& options,
                 const Filter& filter)
    : destination_(destination),
      options_(options),
      mirrors_(source.config().compact && destination.config().compact) {
  if (destination.config().compact && own_filter_.emplace(filter).passes_everything()) {
    own_filter_.reset();
  }
}

Result<Draft*> Drafter::draft(const RecordView& record) {
  bool wanted = !own_filter_ || own_filter_->passes(record) || (record.tombstone() && !mirrors_);
  if (wanted) wanted = SLUICE_TRY(transform(record));
  if (deletes_leavers()) return mirror(record, wanted);
  return wanted ? &draft_ : nullptr;
}

Result<bool> Drafter::transform(const RecordView& record) {
  draft_.record = {.body = record.body(),
                   .key = record.key(),
                   .time = record.time(),
                   .encoding = record.encoding(),
                   .tombstone = record.tombstone()};
  draft_.tags.clear();
  draft_.headers.clear();
  for (const std::string_view tag : record.tags()) draft_.tags.push_back(tag);
  for (const Header& header : record.headers()) draft_.headers.push_back(header);
  if (!options_.transform) return true;
  try {
    return options_.transform(record, draft_);
  } catch (const std::exception& exception) {
    return fail(ErrorCode::kInvalidArgument, exception.what());
  } catch (...) {
    return fail(ErrorCode::kInvalidArgument, "the transform threw an exception");
  }
}

Result<Draft*> Drafter::mirror(const RecordView& record, bool wanted) {
  if (wanted && (draft_.record.key != record.key() || draft_.record.partition)) {
    return fail(ErrorCode::kInvalidArgument,
                "under another key or partition, it would outlive its update or deletion in the "
                "compacted source; keep its key, or copy to a stream that is not compacted, with "
                "CopyOptions::as_history");
  }
  if (!held_keys_) held_keys_ = SLUICE_TRY(live_keys(destination_));
  std::string key(record.key().value_or(""));
  if (wanted && !draft_.record.tombstone) {
    held_keys_->insert(std::move(key));
    return &draft_;
  }
  const bool was_held = held_keys_->erase(key) > 0;
  if (wanted) return &draft_;
  if (!was_held) return nullptr;
  // Bare, since the filter is there to keep this record's contents out.
  draft_ = {.record = {.key = record.key(), .time = record.time(), .tombstone = true}};
  return &draft_;
}

}  // namespace sluice::engine
