#pragma once

#include <cstdint>
#include <string>

#include "ingest/input/json_parser.h"
#include "sluice/record.h"

namespace sluice::cli {

enum class OutputFormat { kBody, kJson };

// Writes a record as one line of `read`'s output.
class RecordPrinter {
 public:
  explicit RecordPrinter(OutputFormat format) : format_(format) {}

  void append(std::string& out, std::uint32_t partition, const RecordView& record) {
    if (format_ == OutputFormat::kBody) {
      out += record.body();
    } else {
      append_json(out, partition, record);
    }
    out += '\n';
  }

 private:
  void append_json(std::string& out, std::uint32_t partition, const RecordView& record);
  void append_body(std::string& out, std::string_view body);

  OutputFormat format_;
  JsonParser parser_;
};

}  // namespace sluice::cli
