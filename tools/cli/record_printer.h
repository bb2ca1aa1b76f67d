#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ingest/input/json_parser.h"
#include "sluice/record.h"

namespace sluice::cli {

enum class OutputFormat { kBody, kJson };

// RFC 3339 in UTC, as a record's time is printed.
std::string format_time(Time time);

// Writes a record as one line of `read`'s output.
class RecordPrinter {
 public:
  RecordPrinter(OutputFormat format, bool for_terminal)
      : format_(format), for_terminal_(for_terminal) {}

  // A tombstone's body alone would look like a live record.
  bool shows(const RecordView& record) const {
    return format_ == OutputFormat::kJson || !record.tombstone();
  }

  void append(std::string& out, std::uint32_t partition, const RecordView& record) {
    const std::size_t start = out.size();
    if (format_ == OutputFormat::kBody) {
      out += record.body();
    } else {
      append_json(out, partition, record);
    }
    if (for_terminal_) make_printable(out, start);
    out += '\n';
  }

 private:
  static void make_printable(std::string& out, std::size_t start);
  void append_json(std::string& out, std::uint32_t partition, const RecordView& record);
  void append_headers(std::string& out, const RecordView& record);
  void append_body(std::string& out, std::string_view body);

  OutputFormat format_;
  bool for_terminal_;
  JsonParser parser_;
  std::vector<std::string> header_names_;  // Of the record in hand, as they are printed.
};

}  // namespace sluice::cli
