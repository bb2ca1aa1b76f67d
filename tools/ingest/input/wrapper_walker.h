#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/input/json_parser.h"
#include "ingest/input/text_cursor.h"

namespace sluice::cli {

// Walks through documents that wrap their records, as {"Records":[...]} does, to the array at a
// dotted path in each. It passes over everything else without holding or validating it.
class WrapperWalker {
 public:
  // Borrows `text` and `parser`.
  WrapperWalker(std::string path, TextCursor& text, JsonParser& parser)
      : path_(std::move(path)), text_(text), parser_(parser) {}

  // Consumes up to the opening bracket of the next such array. False at the end of the input.
  // The caller consumes the array before it calls again.
  [[nodiscard]] Outcome<bool> find_array();

  const std::string& path() const noexcept { return path_; }

 private:
  Outcome<bool> enter_document();
  Outcome<bool> take_member();
  Outcome<std::optional<std::string>> take_key();
  Outcome<> skip_value();
  std::unexpected<Failure> malformed() const;

  std::string path_;
  TextCursor& text_;
  JsonParser& parser_;
  std::vector<std::size_t> path_bytes_matched_;  // One for each object that is open.
  std::uint64_t document_line_ = 0;
  bool document_has_path_ = false;
  bool in_array_of_documents_ = false;
};

}  // namespace sluice::cli
