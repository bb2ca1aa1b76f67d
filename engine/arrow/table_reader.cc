#include "engine/arrow/table_reader.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "engine/arrow/field_columns.h"
#include "engine/base/errors.h"
#include "io/support/try.h"
#include "sluice/limits.h"

namespace sluice::engine {
namespace {

// A batch is written and read again while it is still in the CPU's caches.
constexpr std::size_t kBatchBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxBatchRows = 65'536;
// With this many of the largest records past kBatchBytes, Arrow's 32-bit offsets still suffice.
constexpr std::size_t kRowsBetweenSizeChecks = 16;

struct PartShape {
  std::string_view name;
  ArrowType type;
};
// In the order of TableReader::Part.
constexpr auto kPartShapes = std::to_array<PartShape>({{"partition", ArrowType::kInt32},
                                                       {"offset", ArrowType::kInt64},
                                                       {"time", ArrowType::kTime},
                                                       {"key", ArrowType::kText},
                                                       {"tags", ArrowType::kText},
                                                       {"body", ArrowType::kBinary},
                                                       {"append_time", ArrowType::kTime},
                                                       {"tombstone", ArrowType::kBoolean}});

ArrowType arrow_type_of(ColumnType type, ArrowType usual) {
  const std::array types{usual,
                         ArrowType::kBoolean,
                         ArrowType::kInt64,
                         ArrowType::kDouble,
                         ArrowType::kText,
                         ArrowType::kBinary};
  return types.at(std::to_underlying(type));
}

Result<> check_names(const std::vector<Column>& columns) {
  std::set<std::string_view> names;
  for (const Column& column : columns) {
    if (!names.insert(column.name).second) {
      return fail(ErrorCode::kInvalidArgument, "the column '" + column.name + "' is given twice");
    }
    ColumnBuilder trial({.type = ArrowType::kText});
    if (column.name.contains('\0') || !add_text_or_binary(trial, ArrowType::kText, column.name)) {
      return fail(ErrorCode::kInvalidArgument,
                  "the name of the column '" + column.name + "' is not UTF-8 without a NUL");
    }
  }
  return {};
}

}  // namespace

Result<TableReader> TableReader::open(const Stream& stream, const ArrowOptions& options) {
  SLUICE_TRY(check_names(options.parts));
  SLUICE_TRY(check_names(options.fields));
  if (options.parts.empty() && options.fields.empty()) {
    return fail(ErrorCode::kInvalidArgument, "a table needs at least one part or field");
  }
  std::vector<std::string> paths;
  paths.reserve(options.fields.size());
  for (const Column& field : options.fields) paths.push_back(field.name);
  FieldFinder finder = SLUICE_TRY(FieldFinder::make(paths));
  ReaderOptions reading = options.reading;
  reading.follow = false;
  Reader reader = SLUICE_TRY(stream.reader(reading));

  TableReader table(std::move(reader), std::move(finder));
  for (const Column& part : options.parts) SLUICE_TRY(table.add_part(part, options));
  SLUICE_TRY(table.add_fields(stream, reading, options.fields));
  for (const ColumnShape& shape : table.shapes_) table.columns_.emplace_back(shape);
  return table;
}

Result<> TableReader::add_part(const Column& column, const ArrowOptions& options) {
  const auto* const known = std::ranges::find(kPartShapes, column.name, &PartShape::name);
  if (known == kPartShapes.end()) {
    return fail(ErrorCode::kInvalidArgument,
                "a record has no part '" + column.name +
                    "'; its parts are partition, offset, time, key, tags, body, append_time and "
                    "tombstone, and anything else is a field");
  }
  const auto part = static_cast<Part>(known - kPartShapes.begin());
  const ArrowType type = arrow_type_of(column.type, known->type);
  if (type != known->type && (type < ArrowType::kText || known->type < ArrowType::kText)) {
    return fail(ErrorCode::kInvalidArgument, "the part '" + column.name +
                                                 "' cannot have that type; only key, tags and body "
                                                 "can change theirs, to text or binary");
  }
  std::string name = column.name;
  while (std::ranges::count(options.fields, name, &Column::name) > 0) name.insert(0, "@");
  parts_.push_back(part);
  shapes_.push_back({std::move(name), type, part == Part::kTags, part == Part::kKey});
  shows_tombstones_ |= part == Part::kTombstone;
  return {};
}

Result<> TableReader::add_fields(const Stream& stream, const ReaderOptions& reading,
                                 const std::vector<Column>& fields) {
  std::vector<TypeGuess> guesses(fields.size());
  if (std::ranges::count(fields, ColumnType::kAuto, &Column::type) > 0) {
    Reader sample = SLUICE_TRY(stream.reader(reading));
    for (std::size_t seen = 0; seen < limits::kInferenceRecords;) {
      const Slice slice = SLUICE_TRY(sample.next());
      if (slice.caught_up()) break;
      for (const RecordView& record : slice) {
        if (!shows(record) || seen++ >= limits::kInferenceRecords) continue;
        const std::span<const FieldValue> values = SLUICE_TRY(finder_.find(record));
        for (std::size_t i = 0; i < values.size(); ++i) guesses[i].see(values[i]);
      }
    }
  }
  for (std::size_t i = 0; i < fields.size(); ++i) {
    shapes_.push_back({.name = fields[i].name,
                       .type = arrow_type_of(fields[i].type, guesses[i].type()),
                       .is_nullable = true});
  }
  return {};
}

Result<bool> TableReader::next_batch(ArrowArray& out) {
  const auto is_full = [&] {
    std::size_t size_bytes = 0;
    for (const ColumnBuilder& column : columns_) size_bytes += column.size_bytes();
    return size_bytes >= kBatchBytes;
  };
  std::size_t rows = 0;
  while (rows < kMaxBatchRows) {
    if (taken_records_ == slice_.size()) {
      slice_ = {};  // So that the reader can use its buffers again.
      taken_records_ = 0;
      slice_ = SLUICE_TRY(reader_.next());
      if (slice_.caught_up()) break;
      SLUICE_TRY(check_news(slice_));
      continue;
    }
    const RecordView& record = slice_.records()[taken_records_++];
    if (!shows(record)) continue;
    SLUICE_TRY(add_row(record));
    if (++rows % kRowsBetweenSizeChecks == 0 && is_full()) break;
  }
  if (rows > 0) export_batch(columns_, rows, out);
  return rows > 0;
}

// A table has no place for news. Damage comes as news only where the caller asked to skip it.
Result<> TableReader::check_news(const Slice& slice) const {
  const bool is_loss = slice.kind() == Slice::Kind::kExpired ||
                       slice.kind() == Slice::Kind::kRewound ||
                       (slice.kind() == Slice::Kind::kDeletionsMissed && shows_tombstones_);
  if (!is_loss) return {};
  return fail(ErrorCode::kNotFound,
              "records of partition " + std::to_string(slice.partition()) + " from offset " +
                  std::to_string(slice.loss().first_offset) +
                  " were removed before they were read, so the table would have a gap; read again "
                  "from the first record that is left");
}

Result<> TableReader::add_row(const RecordView& record) {
  std::size_t column = 0;
  for (; column < parts_.size(); ++column) {
    if (!add_part_value(column, record)) return misfit(column, record, "bytes that are not UTF-8");
  }
  if (column == columns_.size()) return {};
  const std::span<const FieldValue> values = SLUICE_TRY(finder_.find(record));
  for (const FieldValue& value : values) {
    if (!add_value(columns_[column], shapes_[column].type, value)) {
      const char* const quote = value.type == FieldValue::Type::kString ? "\"" : "";
      return misfit(column, record, quote + std::string(value.text.substr(0, 60)) + quote);
    }
    ++column;
  }
  return {};
}

bool TableReader::add_part_value(std::size_t column, const RecordView& record) {
  ColumnBuilder& builder = columns_[column];
  const ArrowType type = shapes_[column].type;
  switch (parts_[column]) {
    case Part::kPartition:
      builder.add_number(slice_.partition());
      break;
    case Part::kOffset:
      builder.add_number(record.offset());
      break;
    case Part::kTime:
      builder.add_number(record.time().time_since_epoch().count());
      break;
    case Part::kAppendTime:
      builder.add_number(record.append_time().time_since_epoch().count());
      break;
    case Part::kTombstone:
      builder.add_boolean(record.tombstone());
      break;
    case Part::kBody:
      return add_text_or_binary(builder, type, record.body());
    case Part::kKey:
      if (const auto key = record.key()) return add_text_or_binary(builder, type, *key);
      builder.add_null();
      break;
    case Part::kTags:
      for (const std::string_view tag : record.tags()) {
        if (!add_text_or_binary(builder.items(), type, tag)) return false;
      }
      builder.end_list();
      break;
  }
  return true;
}

std::unexpected<Error> TableReader::misfit(std::size_t column, const RecordView& record,
                                           std::string_view what) const {
  constexpr std::array kNames{"boolean", "int32", "int64", "double", "time", "text", "binary"};
  const ColumnShape& shape = shapes_[column];
  return fail(ErrorCode::kInvalidArgument,
              "the " + std::string(kNames[std::to_underlying(shape.type)]) + " column '" +
                  shape.name + "' cannot hold " + std::string(what) + ", at offset " +
                  std::to_string(record.offset()) + " of partition " +
                  std::to_string(slice_.partition()) + "; give it another type, such as " +
                  (shape.type == ArrowType::kText ? "binary" : "text"));
}

}  // namespace sluice::engine
