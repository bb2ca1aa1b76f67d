// What a condition implies that an index can answer. Only its being true implies anything, so NOT
// gives nothing.
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "filter/expression/expression.h"
#include "filter/expression/program.h"
#include "filter/expression/tagging.h"

namespace sluice::filter {
namespace sql {
namespace {

using Kind = Predicate::Kind;

// Beyond every offset and time, and far from overflow in nanoseconds.
constexpr Integer kBeyondAll = Integer{1} << 80;

// Empty if it depends on the record or the clock.
std::optional<Value> constant(const Node& node) {
  if (node.operation == Operation::kLiteral) return node.literal;
  if (node.operation != Operation::kArithmetic) return std::nullopt;
  std::optional<Value> result = constant(node.operands.front());
  for (std::size_t number = 0; result && number < node.arithmetic.size(); ++number) {
    result = constant(node.operands[number + 1]).transform([&](const Value& right) {
      return calculate(*result, node.arithmetic[number], right);
    });
  }
  return result;
}

std::optional<std::string> bytes_in(const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) return std::string(*text);
  if (const auto* binary = std::get_if<Binary>(&value)) return std::string(binary->bytes);
  return std::nullopt;
}

Predicate joined(Kind kind, std::vector<Predicate> operands) {
  const bool dropped = std::erase_if(operands, std::mem_fn(&Predicate::is_always_true)) > 0;
  if (dropped && kind == Kind::kAny) return {};
  if (operands.size() == 1) return std::move(operands.front());
  return {.kind = kind, .operands = std::move(operands)};
}

Comparison mirrored(Comparison comparison) {
  switch (comparison) {
    case Comparison::kLess:
      return Comparison::kGreater;
    case Comparison::kAtMost:
      return Comparison::kAtLeast;
    case Comparison::kGreater:
      return Comparison::kLess;
    case Comparison::kAtLeast:
      return Comparison::kAtMost;
    default:
      return comparison;
  }
}

bool sets_lower_bound(Comparison comparison) {
  return comparison != Comparison::kLess && comparison != Comparison::kAtMost;
}

bool sets_upper_bound(Comparison comparison) { return sets_lower_bound(mirrored(comparison)); }

// The attribute counts whole `unit`s, and is compared with a number.
Predicate whole_range(Kind kind, Integer unit, Comparison comparison, const Value& number) {
  const auto rounded = [&](double (*round)(double)) {
    if (const auto* integer = std::get_if<Integer>(&number)) {
      return std::clamp(*integer, -kBeyondAll, kBeyondAll);
    }
    constexpr auto kLimit = static_cast<double>(kBeyondAll);
    return static_cast<Integer>(round(std::clamp(std::get<double>(number), -kLimit, kLimit)));
  };
  const Integer below = rounded([](double real) { return std::floor(real); });
  const Integer above = rounded([](double real) { return std::ceil(real); });
  Predicate range{.kind = kind, .first = -kBeyondAll, .last = kBeyondAll};
  if (sets_lower_bound(comparison)) {
    range.first = (comparison == Comparison::kGreater ? below + 1 : above) * unit;
  }
  if (sets_upper_bound(comparison)) {
    range.last = (comparison == Comparison::kLess ? above : below + 1) * unit - 1;
  }
  return range;
}

class Pushdown {
 public:
  explicit Pushdown(const Program& program) : program_(program) {}

  Predicate implied_by(const Node& node) const {
    const std::span<const Node> operands = node.operands;
    switch (node.operation) {
      case Operation::kAnd:
      case Operation::kOr: {
        std::vector<Predicate> each;
        for (const Node& operand : operands) each.push_back(implied_by(operand));
        return joined(node.operation == Operation::kAnd ? Kind::kAll : Kind::kAny, std::move(each));
      }
      case Operation::kCompare:
        return constant(operands[0]) ? compared(operands[1], mirrored(node.comparison), operands[0])
                                     : compared(operands[0], node.comparison, operands[1]);
      case Operation::kBetween:
        return joined(Kind::kAll, {compared(operands[0], Comparison::kAtLeast, operands[1]),
                                   compared(operands[0], Comparison::kAtMost, operands[2])});
      case Operation::kIn:
        return one_of(operands[0], operands.subspan(1));
      case Operation::kInTags:
        if (const auto tag = constant(operands[0]).and_then(bytes_in)) {
          return {.kind = Kind::kTag, .values = {*tag}};
        }
        return {};
      case Operation::kUntagged:
        return {.kind = Kind::kUntagged};
      case Operation::kTombstone:
        return {.kind = Kind::kTombstone};
      case Operation::kName:
        return compared(node, Comparison::kEqual, {.literal = true});
      default:
        return {};
    }
  }

 private:
  Predicate compared(const Node& subject, Comparison comparison, const Node& other) const {
    if (comparison == Comparison::kEqual) return one_of(subject, {&other, 1});
    const std::optional<Value> value = constant(other);
    return value && comparison != Comparison::kNotEqual ? range(subject, comparison, *value)
                                                        : Predicate{};
  }

  Predicate one_of(const Node& subject, std::span<const Node> items) const {
    const std::string* const field = field_named_by(subject);
    Predicate by_value{.kind = field ? Kind::kFieldTag : Kind::kKey, .field = field ? *field : ""};
    std::vector<Predicate> ranges;
    for (const Node& item : items) {
      const std::optional<Value> value = constant(item);
      if (!value) return {};
      ranges.push_back(range(subject, Comparison::kEqual, *value));
      std::optional<std::string> text;
      if (field) text = tag_for(*field, *value);
      if (subject.operation == Operation::kKey) text = bytes_in(*value);
      if (text) by_value.values.push_back(*std::move(text));
    }
    if (by_value.values.size() < items.size()) by_value = {};
    return joined(Kind::kAll, {std::move(by_value), joined(Kind::kAny, std::move(ranges))});
  }

  Predicate range(const Node& subject, Comparison comparison, const Value& value) const {
    constexpr Integer kMillisecondNs = 1'000'000;
    const std::optional<double> number = as_double(value);
    if (!number) return {};
    switch (subject.operation) {
      case Operation::kOffset:
        return whole_range(Kind::kOffset, 1, comparison, value);
      case Operation::kTimeMs:
        return whole_range(Kind::kTimeNs, kMillisecondNs, comparison, value);
      case Operation::kTimeNs:
        return whole_range(Kind::kTimeNs, 1, comparison, value);
      case Operation::kAppendTimeMs:
      case Operation::kAppendTimeNs:
        if (!sets_lower_bound(comparison)) return {};  // The index has only the latest.
        return whole_range(Kind::kAppendTimeNs,
                           subject.operation == Operation::kAppendTimeMs ? kMillisecondNs : 1,
                           comparison, value);
      default:
        break;
    }
    const std::string* const field = field_named_by(subject);
    if (!field) return {};
    Predicate header{.kind = Kind::kHeaderRange, .field = *field};
    if (sets_lower_bound(comparison)) header.low = *number;
    if (sets_upper_bound(comparison)) header.high = *number;
    return header;
  }

  // Null unless it stands for just the header of that name, or else the body's field.
  const std::string* field_named_by(const Node& node) const {
    if (node.operation != Operation::kName) return nullptr;
    const Name& name = program_.names[node.index];
    return name.section_header ? nullptr : &name.path;
  }

  const Program& program_;
};

void add_parts(const Program& program, const Node& node, std::string_view text,
               std::vector<Expression::Part>& parts) {
  if (node.operation != Operation::kAnd) {
    parts.push_back({text, Pushdown(program).implied_by(node)});
    return;
  }
  for (const Node& operand : node.operands) add_parts(program, operand, operand.text, parts);
}

}  // namespace
}  // namespace sql

std::vector<std::string> Expression::names() const {
  std::vector<std::string> spellings(program_->names.size());
  std::ranges::transform(program_->names, spellings.begin(), &sql::Name::spelling);
  return spellings;
}

std::vector<Expression::Part> Expression::parts() const {
  std::vector<Part> parts;
  sql::add_parts(*program_, program_->root, program_->text, parts);
  return parts;
}

}  // namespace sluice::filter
