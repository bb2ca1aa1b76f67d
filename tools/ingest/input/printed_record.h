#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/input/field_extractor.h"

namespace sluice::cli {

// Takes apart what `read --format json` printed for a record.
class PrintedRecordReader {
 public:
  // `text` is valid JSON. The result lasts until the next call, and no longer than `text`.
  const Attributes& read(std::string_view text, std::vector<std::string>& faults);

 private:
  // Each returns false if the JSON has another form than is printed.
  bool take_member(std::string_view name, std::string_view json);
  bool take_headers(std::string_view json);
  bool take_header(std::string_view name, std::string_view json);
  std::optional<std::string_view> string_in(std::string_view json);
  std::optional<std::string_view> bytes_in(std::string_view json);
  template <typename Visit>
  bool each_member(std::string_view json, const Visit& visit);

  JsonParser parser_;
  Attributes attributes_;
  std::vector<std::string_view> tags_;
  std::vector<Header> headers_;
  std::deque<std::string> strings_;
  std::optional<std::string_view> body_json_;
  bool body_is_json_ = false;
};

// Whether `text` begins as a printed record does.
bool looks_like_a_printed_record(std::string_view text);

}  // namespace sluice::cli
