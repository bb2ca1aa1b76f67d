// Cuts decoded text into records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/outcome.h"
#include "ingest/input/input_buffer.h"
#include "ingest/input/input_format.h"
#include "ingest/input/json_parser.h"

namespace sluice::cli {

// Begins the line that a rejects file has above each record. JSON input skips such lines, so that
// the file can be mended and appended as it is.
inline constexpr std::string_view kRejectionNotePrefix = "# rejected ";

// Its views last until the splitter's next call.
struct Piece {
  enum class Kind {
    kRecord,
    kBad,      // `text` is the bad record's beginning, and may be empty.
    kForeign,  // As kBad, at the start of an input that does not seem to be JSON at all.
    kBadText,  // More of the last bad record, which is never held whole.
    kNotice,   // No record: `reason` is something that the user should know.
    kEnd,
  };
  Kind kind = Kind::kEnd;
  std::string_view text;
  std::uint64_t line = 0;  // Where the record begins, from 1. A notice may have none.
  std::string_view reason;
  // The input ends in its line, and more of that line would make it another record.
  bool may_be_partial = false;
  // A bad record of which more is sure to follow, or joined lines to which more may.
  bool continues = false;

  // Of a record whose splitter has found its fields: one for each that it was given.
  std::optional<std::span<const JsonValue>> values;
  // The row that `text` was made of. Unlike `text`, it does not depend on the other rows.
  std::optional<std::string_view> row;
  // Of joined lines: the one that has their fields.
  std::optional<std::string_view> head;
  std::uint64_t lines_after_head = 0;  // Up to the record's last.
  // Joined lines each have a position, so that a producer can store a record before its end.
  std::uint64_t positions = 1;
};

class Splitter {
 public:
  Splitter() = default;
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  virtual ~Splitter() = default;

  // Fails if the input does, or if there is no telling where the next record begins.
  [[nodiscard]] virtual Outcome<Piece> next() = 0;

  // Its input, if from here each line that is valid JSON would be a record; else null. The caller
  // may consume such lines itself, and empty ones, and then tells how many.
  virtual InputBuffer* plain_lines() { return nullptr; }
  // Likewise, if every line is a record.
  virtual InputBuffer* upcoming_lines() { return nullptr; }
  virtual void note_lines_taken(std::uint64_t /*count*/) {}
};

// Every line is a record, an empty one too.
std::unique_ptr<Splitter> split_lines(InputBuffer input, std::size_t max_record_bytes);

// Takes JSON Lines, documents one after another, or the elements of arrays. Each record
// is valid JSON on one line, and is the latest text of `parser`.
std::unique_ptr<Splitter> split_json(InputBuffer input, std::size_t max_record_bytes,
                                     JsonParser& parser, const JsonLayout& layout = {});

inline std::string too_large_reason(std::size_t max_record_bytes) {
  return fmt::format(
      "it is larger than the stream's record limit of {} bytes (sluice alter --max-record-bytes "
      "raises that, up to 64MiB)",
      max_record_bytes);
}

}  // namespace sluice::cli
