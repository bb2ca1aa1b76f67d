#pragma once

#include "ingest/input/json_parser.h"
#include "ingest/input/text_cursor.h"

namespace sluice::cli {

enum class ArrayGuess {
  kPages,
  kRows,
  kPagesIfAlone,  // It is too large to see whether more follows.
  kAmbiguous,
};

// Judges an input by its first array that is not empty, and consumes nothing. An array of objects
// is a page of records, and so is any array that is the whole input.
[[nodiscard]] Outcome<ArrayGuess> guess_array_use(TextCursor& text, JsonParser& parser);

}  // namespace sluice::cli
