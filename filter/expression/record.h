// How an Evaluator sees a record.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

namespace sluice::filter {

// This many readable bytes, of any value, must follow a body: it is parsed where it lies.
inline constexpr std::size_t kBodyPaddingBytes = 64;

struct Binary {
  std::string_view bytes;
};

using HeaderValue = std::variant<bool, std::int64_t, double, std::string_view, Binary,
                                 std::uint64_t, std::monostate>;

// Only the parts that an expression names are asked for, so they can be decoded on demand. Every
// view must stay valid until Evaluator::matches returns.
class Record {
 public:
  virtual std::optional<HeaderValue> header(std::string_view name) const noexcept = 0;
  virtual std::optional<std::string_view> key() const noexcept = 0;
  virtual std::uint64_t offset() const noexcept = 0;
  virtual std::int64_t time_ns() const noexcept = 0;
  virtual std::int64_t append_time_ns() const noexcept = 0;
  virtual bool tombstone() const noexcept = 0;
  virtual std::span<const std::string_view> tags() const noexcept = 0;
  virtual std::string_view body() const noexcept = 0;

 protected:
  ~Record() = default;
};

}  // namespace sluice::filter
