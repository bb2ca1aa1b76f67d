#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "ingest/input/input_buffer.h"

namespace sluice::cli {

inline constexpr std::string_view kJsonSpaces = " \t\r\n";

// A place in JSON text. Whoever consumes a line end from `input` adds one to `line`.
struct TextCursor {
  InputBuffer input;
  std::size_t max_record_bytes;
  std::uint64_t line = 1;

  // Consumes any of `skipped`, and returns the byte after them unless the input ends.
  [[nodiscard]] Outcome<std::optional<char>> skip(std::string_view skipped) {
    for (;;) {
      const std::string_view data = input.data();
      const std::string_view passed = data.substr(0, data.find_first_not_of(skipped));
      line += std::ranges::count(passed, '\n');
      input.consume(passed.size());
      if (passed.size() < data.size()) return data[passed.size()];
      const bool more = SLUICE_TRY(input.fill());
      if (!more) return std::nullopt;
    }
  }

  // Looks ahead from `from` without consuming, by at most a record's size. Returns the size of the
  // buffered input only if the input ends there.
  [[nodiscard]] Outcome<std::size_t> find_first_not_of(std::string_view skipped, std::size_t from) {
    for (std::size_t at = from;; ++at) {
      const bool more = SLUICE_TRY(input.require(at + 1));
      if (!more || !skipped.contains(input.data()[at]) || at - from > max_record_bytes) return at;
    }
  }

  // The byte at a place that find_first_not_of gave, unless the input ends there.
  std::optional<char> byte_at(std::size_t at) const {
    return at < input.data().size() ? std::optional(input.data()[at]) : std::nullopt;
  }
};

}  // namespace sluice::cli
