#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/field_printer.h"
#include "ingest/input/json_parser.h"
#include "io/support/try.h"
#include "sluice/record.h"

namespace sluice::cli {

enum class OutputFormat { kBody, kJson, kCsv };

// Writes a record as one line of `read`'s output.
class RecordPrinter {
 public:
  // With `fields`, it prints those in place of the record. CSV needs them.
  RecordPrinter(OutputFormat format, std::optional<FieldPrinter> fields, bool for_terminal)
      : format_(format), fields_(std::move(fields)), for_terminal_(for_terminal) {}

  // A tombstone's body alone would look like a live record.
  bool shows_tombstones() const {
    return fields_ ? fields_->shows_tombstones() : format_ == OutputFormat::kJson;
  }
  bool shows(const RecordView& record) const { return !record.tombstone() || shows_tombstones(); }

  // What comes before the first record.
  std::string heading() const;

  [[nodiscard]] Result<> append(std::string& out, std::uint32_t partition,
                                const RecordView& record) {
    const std::size_t start = out.size();
    if (fields_) {
      SLUICE_TRY(fields_->append(out, partition, record));
    } else if (format_ == OutputFormat::kBody) {
      out += record.body();
    } else {
      append_json(out, partition, record);
    }
    if (for_terminal_) make_printable(out, start);
    out += '\n';
    return {};
  }

  void warn_of_missing_fields() const {
    if (fields_) fields_->warn_of_missing_fields();
  }

 private:
  static void make_printable(std::string& out, std::size_t start);
  void append_json(std::string& out, std::uint32_t partition, const RecordView& record);
  void append_headers(std::string& out, const RecordView& record);
  void append_body(std::string& out, std::string_view body);

  OutputFormat format_;
  std::optional<FieldPrinter> fields_;
  bool for_terminal_;
  JsonParser parser_;
  std::vector<std::string> header_names_;  // Of the record in hand, as they are printed.
};

}  // namespace sluice::cli
