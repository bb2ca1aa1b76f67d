#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/input/json_parser.h"

namespace sluice::cli {

// Validates a line of JSON and finds its fields in one pass, building nothing. It answers only for
// an object that is plain, and then exactly as a JsonParser would. It gives up at anything invalid,
// very deep, or with an escape in a name, and where a wanted value has an escape, is an array or an
// object, or is there twice. It knows no path that enters an array.
class PlainScanner {
 public:
  explicit PlainScanner(const JsonPaths& paths);

  // `line` is valid UTF-8. Its line end follows it, and then an InputBuffer's padding.
  [[nodiscard]] bool scan(std::string_view line);
  // After a good scan: one for each path. They point into the line.
  std::span<const JsonValue> values() const { return values_; }

 private:
  // A member's name, which may hold dots, and the paths that end at it or go on into it.
  struct Name {
    std::string text;
    std::vector<std::size_t> paths;
    std::vector<Name> inner;
  };

  static void add_names(std::vector<Name>& names, std::string_view path, std::size_t number);

  // Each starts at a value's first byte, and returns its end, or null to give up.
  const char* scan_object(const char* at, std::span<const Name> names, int depth);
  const char* scan_array(const char* at, int depth);
  const char* scan_value(const char* at, std::span<const Name> names, int depth);
  const char* take_value(const char* at, const Name& name);

  std::vector<Name> names_;
  bool knows_paths_ = true;
  std::vector<JsonValue> values_;
  std::vector<std::uint64_t> found_in_scan_;  // For each path, the last scan that found it.
  std::uint64_t scan_count_ = 0;
};

}  // namespace sluice::cli
