#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sluice::cli {

// Comes before each record of a JSON text sequence (RFC 7464).
inline constexpr char kRecordSeparator = '\x1e';

inline bool is_json_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// Finds where one JSON value ends, fed piece by piece and holding none of it. It follows only
// strings and brackets: whether the value is valid is for JsonParser to say.
class ValueScanner {
 public:
  enum class Status {
    kOpen,
    kComplete,
    // It cannot be JSON, in a way that suggests it was cut short and something else has begun.
    kBroken,
  };

  // Takes the value's next bytes, and returns how many were its own: all, while it is kOpen.
  std::size_t scan(std::string_view bytes);

  Status status() const noexcept { return status_; }
  std::uint64_t size_bytes() const noexcept { return size_bytes_; }
  std::uint64_t line_breaks() const noexcept { return line_breaks_; }
  std::uint64_t depth() const noexcept { return depth_; }

 private:
  std::size_t scan_string(std::string_view bytes, std::size_t at);
  bool accept_outside_string(char c);

  Status status_ = Status::kOpen;
  std::uint64_t size_bytes_ = 0;
  std::uint64_t line_breaks_ = 0;
  std::uint64_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool value_may_start_ = true;
  bool at_line_start_ = false;
};

}  // namespace sluice::cli
