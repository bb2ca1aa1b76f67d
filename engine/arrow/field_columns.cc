#include "engine/arrow/field_columns.h"

#include <simdjson.h>

#include <charconv>
#include <cmath>
#include <optional>

namespace sluice::engine {
namespace {

constexpr std::int64_t kMaxExactInDouble = std::int64_t{1} << 53;

template <typename Number>
std::optional<Number> read_whole_text(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

bool spells_integer(std::string_view text) {
  return text.find_first_not_of("-0123456789") == std::string_view::npos;
}

// 12.0 counts: data frames write whole numbers that way as soon as their column has a gap.
std::optional<std::int64_t> read_integer(std::string_view text) {
  const std::size_t last = text.find_last_not_of('0');
  return read_whole_text<std::int64_t>(
      last < text.size() && text[last] == '.' ? text.substr(0, last) : text);
}

}  // namespace

void TypeGuess::see(const FieldValue& value) {
  using Type = FieldValue::Type;
  has_boolean_ |= value.type == Type::kBoolean;
  has_binary_ |= value.type == Type::kBinary;
  has_text_ |= value.type == Type::kString || value.type == Type::kJson;
  if (value.type != Type::kNumber) return;
  if (!spells_integer(value.text)) {
    (read_whole_text<double>(value.text) ? has_fraction_ : has_text_) = true;
    return;
  }
  const std::optional<std::int64_t> integer = read_integer(value.text);
  (integer ? has_integer_ : has_text_) = true;
  has_wide_integer_ |= integer && (integer > kMaxExactInDouble || integer < -kMaxExactInDouble);
}

ArrowType TypeGuess::type() const {
  if (has_binary_) return ArrowType::kBinary;
  const bool has_number = has_integer_ || has_fraction_;
  if (has_text_ || has_boolean_ == has_number || (has_wide_integer_ && has_fraction_)) {
    return ArrowType::kText;
  }
  if (has_boolean_) return ArrowType::kBoolean;
  return has_fraction_ ? ArrowType::kDouble : ArrowType::kInt64;
}

bool add_text_or_binary(ColumnBuilder& column, ArrowType type, std::string_view bytes) {
  if (type == ArrowType::kText && !bytes.empty() &&
      !simdjson::validate_utf8(bytes.data(), bytes.size())) {
    return false;
  }
  column.add_bytes(bytes);
  return true;
}

bool add_value(ColumnBuilder& column, ArrowType type, const FieldValue& value) {
  if (value.type == FieldValue::Type::kMissing) {
    column.add_null();
    return true;
  }
  if (type == ArrowType::kText || type == ArrowType::kBinary) {
    return add_text_or_binary(column, type, value.text);
  }
  if (type == ArrowType::kBoolean) {
    if (value.type == FieldValue::Type::kBoolean) column.add_boolean(value.text == "true");
    return value.type == FieldValue::Type::kBoolean;
  }
  if (value.type != FieldValue::Type::kNumber) return false;
  if (type == ArrowType::kInt64) {
    const std::optional<std::int64_t> integer = read_integer(value.text);
    if (integer) column.add_number(*integer);
    return integer.has_value();
  }
  const std::optional<double> real = read_whole_text<double>(value.text);
  if (!real) return false;
  // An id would come out as another.
  if (std::abs(*real) >= 0x1p53 && spells_integer(value.text) &&
      read_whole_text<long double>(value.text) != *real) {
    return false;
  }
  column.add_number(*real);
  return true;
}

}  // namespace sluice::engine
