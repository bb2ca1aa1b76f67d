#include "sluice/fields.h"

#include <array>
#include <charconv>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/access.h"
#include "engine/base/errors.h"
#include "engine/format/record_format.h"
#include "filter/expression/body_fields.h"
#include "filter/expression/expression.h"
#include "filter/expression/names.h"
#include "io/support/try.h"
#include "sluice/limits.h"

namespace sluice {
namespace {

using filter::sql::BodyFields;
using Digits = std::array<char, 32>;

struct HeaderAsField {
  Digits& digits;

  FieldValue operator()(std::monostate /*null*/) const { return {}; }
  FieldValue operator()(bool flag) const {
    return {FieldValue::Type::kBoolean, flag ? "true" : "false"};
  }
  FieldValue operator()(std::string_view text) const { return {FieldValue::Type::kString, text}; }
  FieldValue operator()(Binary binary) const { return {FieldValue::Type::kBinary, binary.bytes}; }
  FieldValue operator()(Unsigned large) const { return number(large.value); }
  FieldValue operator()(std::int64_t integer) const { return number(integer); }
  FieldValue operator()(double real) const {
    const FieldValue value = number(real);
    if (value.text.find_first_not_of("-0123456789") != std::string_view::npos) return value;
    const std::size_t size = value.text.size();
    return {value.type, {digits.data(), size + std::string_view(".0").copy(&digits[size], 2)}};
  }

  FieldValue number(auto value) const {
    return {FieldValue::Type::kNumber,
            {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr}};
  }
};

}  // namespace

struct FieldFinder::State {
  explicit State(std::vector<filter::sql::Name> the_names) : names(std::move(the_names)) {}

  FieldValue in_body(std::size_t number) const {
    using Type = FieldValue::Type;
    const filter::sql::Value* value = body.find(number);
    if (value == nullptr || filter::sql::is_unknown(*value)) return {};
    if (const auto* text = std::get_if<std::string_view>(value)) return {Type::kString, *text};
    if (std::holds_alternative<bool>(*value)) return {Type::kBoolean, body.written(number)};
    const bool is_container = std::holds_alternative<filter::sql::Container>(*value);
    return {is_container ? Type::kJson : Type::kNumber, body.written(number)};
  }

  void find(const RecordView& record) {
    const bool has_headers = !record.headers().empty();
    bool has_read_body = false;
    for (std::size_t number = 0; number < names.size(); ++number) {
      const auto header = has_headers ? record.header(names[number].path) : std::nullopt;
      FieldValue& value = values[number];
      if (header) {
        value = std::visit(HeaderAsField{digits[number]}, *header);
        if (!filter::sql::may_defer_to_body(engine::for_expression(*header))) continue;
      }
      if (!std::exchange(has_read_body, true) &&
          body.read(record.body()) == BodyFields::Status::kOutOfMemory) {
        throw std::bad_alloc();
      }
      const FieldValue field = in_body(number);
      if (!header || field.text == value.text) value = field;
    }
  }

  const std::vector<filter::sql::Name> names;
  BodyFields body{names, BodyFields::Spelling::kKept};
  std::vector<FieldValue> values{names.size()};
  std::vector<Digits> digits{names.size()};
};

FieldFinder::FieldFinder(std::unique_ptr<State> state) : state_(std::move(state)) {}
FieldFinder::FieldFinder(FieldFinder&& other) noexcept = default;
FieldFinder& FieldFinder::operator=(FieldFinder&& other) noexcept = default;
FieldFinder::~FieldFinder() = default;

Result<FieldFinder> FieldFinder::make(std::span<const std::string> paths) {
  return engine::without_exceptions([&]() -> Result<FieldFinder> {
    if (paths.size() > limits::kMaxFields) {
      return engine::over_limit("the number of fields", paths.size(), limits::kMaxFields);
    }
    std::vector<filter::sql::Name> names;
    for (const std::string& path : paths) {
      if (path.empty()) return engine::fail(ErrorCode::kInvalidArgument, "a field has no name");
      if (path.size() > limits::kMaxNameBytes) {
        return engine::over_limit("the size of a field's path", path.size(), limits::kMaxNameBytes);
      }
      if (const std::size_t parts = filter::sql::count_path_parts(path);
          parts > filter::kMaxExpressionDepth) {
        return engine::over_limit("the number of parts in a field's path", parts,
                                  filter::kMaxExpressionDepth);
      }
      names.push_back({.path = path});
    }
    return detail::Access::make_unique<FieldFinder>(std::move(names));
  });
}

Result<std::span<const FieldValue>> FieldFinder::find(const RecordView& record) {
  return engine::without_exceptions([&]() -> Result<std::span<const FieldValue>> {
    state_->find(record);
    return state_->values;
  });
}

}  // namespace sluice
