// The values that expressions work on, and the operators over them.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "filter/expression/record.h"

namespace sluice::filter::sql {

// Wide enough for signed and unsigned 64-bit ids alike, and for sums of them.
using Integer = __int128;

// A missing field, JSON null, or a result that cannot be told.
struct Unknown {};

// A JSON object or array: present, but equal to nothing.
struct Container {};

// A double here is never NaN.
using Value = std::variant<Unknown, bool, Integer, double, std::string_view, Binary, Container>;

// Ordered so that AND is the minimum and OR the maximum.
enum class Truth : std::uint8_t { kFalse, kUnknown, kTrue };

enum class Comparison : std::uint8_t { kEqual, kNotEqual, kLess, kAtMost, kGreater, kAtLeast };
enum class Arithmetic : std::uint8_t { kAdd, kSubtract, kMultiply, kDivide, kRemainder };

inline bool is_unknown(const Value& value) noexcept {
  return std::holds_alternative<Unknown>(value);
}

inline Value from_double(double number) noexcept {
  return std::isnan(number) ? Value() : Value(number);
}

constexpr Truth to_truth(bool holds) noexcept { return holds ? Truth::kTrue : Truth::kFalse; }

constexpr Truth negate(Truth truth) noexcept {
  return truth == Truth::kUnknown ? truth : to_truth(truth == Truth::kFalse);
}

Value from_header(const HeaderValue& header) noexcept;
// Whether an expression may take the body's field in place of this header: see spells_wide_number.
bool may_defer_to_body(const HeaderValue& header) noexcept;

// Rounding keeps the order of numbers, though it can make two equal.
std::optional<double> as_double(const Value& value) noexcept;

Truth compare(const Value& left, Comparison comparison, const Value& right) noexcept;

// Integers that overflow become doubles.
Value calculate(const Value& left, Arithmetic operation, const Value& right) noexcept;

// What becomes of a number beyond a double's range: nothing, or else infinity or zero.
enum class OutOfRange : std::uint8_t { kRefuse, kRound };

// Reads all of `text` as -?digits(.digits)?([eE][+-]?digits)?. Gives nothing if it is not that.
std::optional<Value> parse_number(std::string_view text, OutOfRange out_of_range) noexcept;

// Whether `text` spells an integer beyond 64 signed bits, or a number beyond a double's range.
bool spells_wide_number(std::string_view text) noexcept;

}  // namespace sluice::filter::sql
