#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/arrow/column_builder.h"
#include "sluice/arrow.h"
#include "sluice/fields.h"

namespace sluice::engine {

// Turns a read into batches of columns. It throws if memory runs out.
class TableReader {
 public:
  enum class Part { kPartition, kOffset, kTime, kKey, kTags, kBody, kAppendTime, kTombstone };

  static Result<TableReader> open(const Stream& stream, const ArrowOptions& options);

  std::span<const ColumnShape> shapes() const { return shapes_; }
  // False at the end. Do not call it again after a failure.
  Result<bool> next_batch(ArrowArray& out);

 private:
  TableReader(Reader reader, FieldFinder finder)
      : reader_(std::move(reader)), finder_(std::move(finder)) {}

  Result<> add_part(const Column& column, const ArrowOptions& options);
  Result<> add_fields(const Stream& stream, const ReaderOptions& reading,
                      const std::vector<Column>& fields);
  Result<> check_news(const Slice& slice) const;
  Result<> add_row(const RecordView& record);
  bool add_part_value(std::size_t column, const RecordView& record);
  std::unexpected<Error> misfit(std::size_t column, const RecordView& record,
                                std::string_view what) const;
  bool shows(const RecordView& record) const { return shows_tombstones_ || !record.tombstone(); }

  Reader reader_;
  FieldFinder finder_;
  std::vector<Part> parts_;
  std::vector<ColumnShape> shapes_;  // Of the parts, and then of the fields.
  std::vector<ColumnBuilder> columns_;
  bool shows_tombstones_ = false;
  Slice slice_;
  std::size_t taken_records_ = 0;  // Of that.
};

}  // namespace sluice::engine
