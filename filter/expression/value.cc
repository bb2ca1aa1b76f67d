#include "filter/expression/value.h"

#include <charconv>
#include <compare>

namespace sluice::filter::sql {
namespace {

const std::string_view* as_bytes(const Value& value) noexcept {
  if (const auto* binary = std::get_if<Binary>(&value)) return &binary->bytes;
  return std::get_if<std::string_view>(&value);
}

// Exact, where converting either side to the other's type would round.
std::partial_ordering order_mixed(Integer integer, double real) noexcept {
  constexpr double kIntegerLimit = 0x1p127;
  if (real >= kIntegerLimit) return std::partial_ordering::less;
  if (real < -kIntegerLimit) return std::partial_ordering::greater;
  const auto whole = static_cast<Integer>(real);
  if (integer != whole) return integer <=> whole;
  return static_cast<double>(whole) <=> real;
}

// Unordered if the types differ.
std::partial_ordering order(const Value& left, const Value& right) noexcept {
  if (const auto* integer = std::get_if<Integer>(&left)) {
    if (const auto* other = std::get_if<Integer>(&right)) return *integer <=> *other;
    if (const auto* other = std::get_if<double>(&right)) return order_mixed(*integer, *other);
  } else if (const auto* real = std::get_if<double>(&left)) {
    if (const auto* other = std::get_if<double>(&right)) return *real <=> *other;
    if (const auto* other = std::get_if<Integer>(&right)) return 0 <=> order_mixed(*other, *real);
  } else if (const auto* bytes = as_bytes(left)) {
    if (const auto* other = as_bytes(right)) return *bytes <=> *other;
  }
  return std::partial_ordering::unordered;
}

// Gives nothing where the answer is not an Integer.
std::optional<Integer> calculate_exactly(Integer left, Arithmetic operation,
                                         Integer right) noexcept {
  Integer result = 0;
  bool inexact = true;
  switch (operation) {
    case Arithmetic::kAdd:
      inexact = __builtin_add_overflow(left, right, &result);
      break;
    case Arithmetic::kSubtract:
      inexact = __builtin_sub_overflow(left, right, &result);
      break;
    case Arithmetic::kMultiply:
      inexact = __builtin_mul_overflow(left, right, &result);
      break;
    case Arithmetic::kRemainder:
      if (right == -1) return 0;  // The lowest Integer would overflow.
      if (right != 0) return left % right;
      break;
    case Arithmetic::kDivide:
      break;
  }
  return inexact ? std::nullopt : std::optional(result);
}

// Removes the leading digits from `text` and returns them.
std::string_view take_digits(std::string_view& text) noexcept {
  std::size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

bool take(std::string_view& text, char wanted) noexcept {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

// For a number that is far from one. `exponent` is empty, or begins with its e.
bool is_below_one(std::string_view whole, std::string_view fraction,
                  std::string_view exponent) noexcept {
  if (!exponent.empty()) exponent.remove_prefix(1);
  const bool negative = take(exponent, '-');
  take(exponent, '+');
  std::uint32_t power = exponent.empty() ? 0 : UINT32_MAX;  // Stays so if it is larger still.
  std::from_chars(exponent.begin(), exponent.end(), power);
  const std::int64_t digits_before_point =
      whole == "0" ? -static_cast<std::int64_t>(fraction.find_first_not_of('0'))
                   : std::ssize(whole);
  return digits_before_point + (negative ? -std::int64_t{power} : power) <= 0;
}

}  // namespace

Value from_header(const HeaderValue& header) noexcept {
  if (const auto* text = std::get_if<std::string_view>(&header)) return *text;
  if (const auto* integer = std::get_if<std::int64_t>(&header)) return Integer{*integer};
  if (const auto* real = std::get_if<double>(&header)) return from_double(*real);
  if (const auto* flag = std::get_if<bool>(&header)) return *flag;
  if (const auto* large = std::get_if<std::uint64_t>(&header)) return Integer{*large};
  if (const auto* binary = std::get_if<Binary>(&header)) return *binary;
  return Unknown();
}

bool may_defer_to_body(const HeaderValue& header) noexcept {
  const auto* text = std::get_if<std::string_view>(&header);
  return text != nullptr && spells_wide_number(*text);
}

std::optional<double> as_double(const Value& value) noexcept {
  if (const auto* integer = std::get_if<Integer>(&value)) return static_cast<double>(*integer);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

Truth compare(const Value& left, Comparison comparison, const Value& right) noexcept {
  if (is_unknown(left) || is_unknown(right)) return Truth::kUnknown;
  const bool* left_flag = std::get_if<bool>(&left);
  const bool* right_flag = std::get_if<bool>(&right);
  // Booleans can be equal, but have no order.
  const bool same_flag = left_flag != nullptr && right_flag != nullptr && *left_flag == *right_flag;
  const std::partial_ordering ordering = order(left, right);
  switch (comparison) {
    case Comparison::kEqual:
      return to_truth(same_flag || std::is_eq(ordering));
    case Comparison::kNotEqual:
      return to_truth(!same_flag && !std::is_eq(ordering));
    case Comparison::kLess:
      return to_truth(std::is_lt(ordering));
    case Comparison::kAtMost:
      return to_truth(std::is_lteq(ordering));
    case Comparison::kGreater:
      return to_truth(std::is_gt(ordering));
    case Comparison::kAtLeast:
      return to_truth(std::is_gteq(ordering));
  }
  return Truth::kUnknown;
}

Value calculate(const Value& left, Arithmetic operation, const Value& right) noexcept {
  const auto* left_integer = std::get_if<Integer>(&left);
  const auto* right_integer = std::get_if<Integer>(&right);
  if (left_integer && right_integer) {
    if (const auto exact = calculate_exactly(*left_integer, operation, *right_integer))
      return *exact;
  }
  const std::optional<double> a = as_double(left);
  const std::optional<double> b = as_double(right);
  if (!a || !b) return Unknown();
  switch (operation) {
    case Arithmetic::kAdd:
      return from_double(*a + *b);
    case Arithmetic::kSubtract:
      return from_double(*a - *b);
    case Arithmetic::kMultiply:
      return from_double(*a * *b);
    case Arithmetic::kDivide:
      return *b == 0 ? Value() : from_double(*a / *b);
    case Arithmetic::kRemainder:
      break;
  }
  return Unknown();
}

std::optional<Value> parse_number(std::string_view text, OutOfRange out_of_range) noexcept {
  constexpr std::size_t kMaxIntegerDigits = 38;
  std::string_view rest = text;
  const bool negative = take(rest, '-');
  const std::string_view whole = take_digits(rest);
  if (whole.empty()) return std::nullopt;
  if (rest.empty() && whole.size() <= kMaxIntegerDigits) {
    Integer magnitude = 0;
    for (const char digit : whole) magnitude = magnitude * 10 + (digit - '0');
    return negative ? -magnitude : magnitude;
  }
  const bool has_point = take(rest, '.');
  const std::string_view fraction = take_digits(rest);
  if (has_point && fraction.empty()) return std::nullopt;
  double real = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), real);
  if (stop != text.data() + text.size()) return std::nullopt;
  if (error == std::errc()) return real;
  if (out_of_range == OutOfRange::kRefuse) return std::nullopt;
  if (is_below_one(whole, fraction, rest)) return 0.0;
  return negative ? -HUGE_VAL : HUGE_VAL;
}

bool spells_wide_number(std::string_view text) noexcept {
  std::int64_t integer = 0;
  const auto as_integer = std::from_chars(text.begin(), text.end(), integer);
  if (as_integer.ptr == text.end()) return as_integer.ec == std::errc::result_out_of_range;
  if (as_integer.ptr == text.begin() || !std::string_view(".eE").contains(*as_integer.ptr))
    return false;
  double real = 0;
  const auto as_real = std::from_chars(text.begin(), text.end(), real);
  return as_real.ptr == text.end() && as_real.ec == std::errc::result_out_of_range;
}

}  // namespace sluice::filter::sql
