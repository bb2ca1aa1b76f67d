#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "ingest/input/json_parser.h"
#include "sluice/fields.h"

namespace sluice::cli {

// Writes some fields of a record as a JSON object, or as a row of CSV.
class FieldPrinter {
 public:
  // A name is a field's path, or one of @partition, @offset, @time, @append_time, @key, @tags,
  // @body and @tombstone. None means the parts that a table has by default.
  [[nodiscard]] static Outcome<FieldPrinter> make(std::vector<std::string> names, bool as_csv);

  bool shows_tombstones() const;
  std::string csv_header() const;
  // Without a line end.
  [[nodiscard]] Result<> append(std::string& out, std::uint32_t partition,
                                const RecordView& record);
  void warn_of_missing_fields() const;

 private:
  enum class Part {
    kPartitionNumber,
    kOwnOffset,
    kTime,
    kAppendTime,
    kKey,
    kTags,
    kBody,
    kTombstone
  };
  struct Column {
    std::string name;
    std::string json_member;  // Such as "name":
    std::optional<Part> part;
    bool was_found = false;
  };

  FieldPrinter(std::vector<Column> columns, FieldFinder finder, bool as_csv)
      : columns_(std::move(columns)), finder_(std::move(finder)), as_csv_(as_csv) {}

  FieldValue value_of(Part part, std::uint32_t partition, const RecordView& record);
  void append_json(std::string& out, const FieldValue& value);

  std::vector<Column> columns_;
  FieldFinder finder_;
  bool as_csv_;
  bool has_printed_ = false;
  std::string part_text_;
  std::unique_ptr<JsonParser> parser_ = std::make_unique<JsonParser>();
};

}  // namespace sluice::cli
