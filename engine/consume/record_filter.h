#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "engine/read/condition.h"
#include "filter/tag_query.h"
#include "sluice/reader.h"

namespace sluice::engine {

// Applies a Filter to one record at a time, for a caller that also needs the records that fail it.
class RecordFilter {
 public:
  explicit RecordFilter(const Filter& filter)
      : tags_(filter.any_tag, filter.all_tags, filter.untagged),
        keys_(filter.keys, {}, false),
        since_(filter.since),
        until_(filter.until),
        condition_(filter.where) {}

  bool passes_everything() const {
    return tags_.matches_everything() && keys_.matches_everything() && !since_ && !until_ &&
           !condition_;
  }

  bool passes(const RecordView& record) {
    const std::optional<std::string_view> key = record.key();
    const bool passed =
        (key ? keys_.matches({&*key, 1}) : keys_.matches_everything()) &&
        tags_.matches({buffer_.begin(), std::ranges::copy(record.tags(), buffer_.begin()).out}) &&
        (!since_ || record.time() >= *since_) && (!until_ || record.time() < *until_) &&
        (!condition_ || condition_->holds_for(record));
    if (passed) ++passed_records_;
    return passed;
  }

  std::uint64_t passed_records() const { return passed_records_; }
  const std::optional<Condition>& condition() const { return condition_; }

 private:
  filter::TagQuery tags_;
  filter::TagQuery keys_;
  std::optional<Time> since_;
  std::optional<Time> until_;
  std::optional<Condition> condition_;
  TagBuffer buffer_;
  std::uint64_t passed_records_ = 0;
};

}  // namespace sluice::engine
