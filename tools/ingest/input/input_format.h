// What the user can say about the form of an input.
#pragma once

#include <optional>
#include <string>

namespace sluice::cli {

enum class InputFormat { kJson, kLines };

// What a top-level array is.
enum class ArrayUse {
  kPages,  // Each element is a record.
  kRows,   // The array is a record.
};

// Where the records are in JSON text.
struct JsonLayout {
  std::optional<ArrayUse> arrays;         // Without it, the first array decides.
  std::optional<std::string> records_at;  // The path of an array inside each document.
};

// What becomes of a last line that has no line end, and so may still be growing.
enum class PartialLine { kKeep, kSkip };

}  // namespace sluice::cli
