#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/input/field_extractor.h"
#include "ingest/input/remembered_fields.h"
#include "sluice/batch.h"

namespace sluice::python {

// Gives JSON bodies the tags, key, time and headers that `sluice append` would.
// Threads: one caller at a time. It runs no Python code, so the GIL sees to that.
class RecordMaker {
 public:
  explicit RecordMaker(const cli::Fields& fields)
      : extractor_(fields, std::nullopt, false), tagged_fields_(fields.tags) {}

  // What the record has itself comes first. A body that is not JSON has no fields.
  Result<> add(Batch& batch, Record record, std::span<const std::string_view> tags = {},
               std::span<const Header> headers = {}) {
    if (extractor_.fields().empty() || !parser_.parse(record.body)) {
      return batch.add(record, tags, headers);
    }
    faults_.clear();
    const cli::Attributes& found = extractor_.extract(parser_, faults_);
    if (!faults_.empty()) {
      // Without the dashes of the command's flag.
      return std::unexpected(
          Error{ErrorCode::kInvalidArgument, "the field for " + faults_.front().substr(2)});
    }
    if (!record.key) record.key = found.key;
    if (!record.time) record.time = found.time;
    record.tagged_fields = tagged_fields_.without(found.unpromised);
    tags_.assign(found.tags.begin(), found.tags.end());
    std::ranges::copy_if(tags, std::back_inserter(tags_), [&](std::string_view tag) {
      return std::ranges::count(found.tags, tag) == 0;
    });
    headers_.assign(headers.begin(), headers.end());
    std::ranges::copy_if(found.headers, std::back_inserter(headers_), [&](const Header& header) {
      return std::ranges::count(headers, header.name, &Header::name) == 0;
    });
    return batch.add(record, tags_, headers_);
  }

 private:
  cli::JsonParser parser_;
  cli::FieldExtractor extractor_;
  cli::TaggedFields tagged_fields_;
  std::vector<std::string> faults_;
  std::vector<std::string_view> tags_;
  std::vector<Header> headers_;
};

}  // namespace sluice::python
