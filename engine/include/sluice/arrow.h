// A read as a table, through Arrow's C stream interface. No Arrow library is needed for it.
#pragma once

#include <string>
#include <vector>

#include "sluice/c/arrow_abi.h"
#include "sluice/error.h"
#include "sluice/reader.h"
#include "sluice/stream.h"

namespace sluice {

enum class ColumnType {
  // For a part, its usual type. For a field, the first of the next four that holds its values in
  // the first limits::kInferenceRecords records exactly, and kText if it has none there.
  kAuto = 0,
  kBoolean = 1,
  kInt64 = 2,
  kDouble = 3,
  kText = 4,    // Any value that is UTF-8. An array or an object is its JSON.
  kBinary = 5,  // Any value.
};

struct Column {
  std::string name;
  ColumnType type = ColumnType::kAuto;
};

struct ArrowOptions {
  ReaderOptions reading;  // It never follows.
  // Of the record itself, in any order: partition (int32), offset (int64), time and append_time
  // (nanoseconds, UTC), key (text), tags (a list of text), body (binary) and tombstone (boolean).
  // key, tags and body may be kText or kBinary. Tombstones are left out unless their column is
  // here. If a field has a part's name, the part's column is named with an @ in front.
  std::vector<Column> parts = {{"partition"}, {"offset"}, {"time"}, {"key"}, {"tags"}, {"body"}};
  // Columns after those, as a FieldFinder finds them. A record that lacks one has a null.
  std::vector<Column> fields;
};

// Fills in `out`, for the caller to release. Like a Reader, it may outlive the Stream, and takes
// one caller at a time. Its batches own their memory. Nothing is passed over unnoticed: get_next
// fails at a value that does not fit its column, and where records expire or are taken back before
// it comes to them. Fails with kInvalidArgument for a column that is unknown or given twice.
[[nodiscard]] Result<> export_arrow(const Stream& stream, const ArrowOptions& options,
                                    ArrowArrayStream& out);

}  // namespace sluice
