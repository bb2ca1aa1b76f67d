#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/ingest_options.h"
#include "ingest/input/pattern_splitter.h"
#include "ingest/input/printed_record.h"

namespace sluice::cli {

// All that depends on the format: how an input is cut into records, and where their fields are.
class Interpreter {
 public:
  // Borrows `options`.
  Interpreter(const IngestOptions& options, std::size_t max_record_bytes);

  // The splitter borrows this.
  [[nodiscard]] Outcome<std::unique_ptr<Splitter>> split(std::unique_ptr<ByteSource> source,
                                                         EndsAfter ends_after);

  // Of the splitter's latest record. Adds to `faults` every reason why it cannot be stored.
  const Attributes& attributes_of(const Piece& piece, std::vector<std::string>& faults);
  // Of a good record that was held back, from its Piece::text and Piece::head.
  [[nodiscard]] Outcome<const Attributes*> attributes_of_held(std::string_view text,
                                                              std::optional<std::string_view> head);

  FieldExtractor& extractor() noexcept { return extractor_; }
  const FieldExtractor& extractor() const noexcept { return extractor_; }
  const JsonParser& parser() const noexcept { return parser_; }

 private:
  Outcome<bool> begins_as_json(InputBuffer& input);

  const IngestOptions& options_;
  const std::size_t max_record_bytes_;
  JsonParser parser_;
  FieldExtractor extractor_;
  std::optional<LineMatcher> matcher_;
  PrintedRecordReader printed_;
};

}  // namespace sluice::cli
