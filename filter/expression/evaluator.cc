#include "filter/expression/evaluator.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "filter/expression/body_fields.h"
#include "filter/expression/program.h"
#include "filter/expression/type_hints.h"

namespace sluice::filter {
namespace {

using sql::Comparison;
using sql::Integer;
using sql::Node;
using sql::Operation;
using sql::Truth;
using sql::Value;
using BodyStatus = sql::BodyFields::Status;

constexpr Value kUnknown;

Integer whole_milliseconds(std::chrono::nanoseconds time) noexcept {
  return std::chrono::floor<std::chrono::milliseconds>(time).count();
}

}  // namespace

class Evaluator::State {
 public:
  explicit State(std::shared_ptr<const sql::Program> program)
      : program_(std::move(program)),
        body_(program_->names),
        header_values_(program_->names.size()),
        doubts_(program_->names.size()) {
    for (std::size_t name = 0; name < doubts_.size(); ++name) doubts_[name].name_index = name;
  }

  std::expected<bool, std::errc> matches(const Record& record) noexcept {
    record_ = &record;
    body_status_.reset();
    const Truth truth = test(program_->root);
    // AND and OR skip operands, so evaluation alone would not tell which names a record has.
    if (!doubts_.empty()) settle_doubts();
    if (body_status_ == BodyStatus::kOutOfMemory)
      return std::unexpected(std::errc::not_enough_memory);
    if (body_status_ == BodyStatus::kNotJson) ++non_json_bodies_;
    return truth == Truth::kTrue;
  }

  std::uint64_t non_json_bodies() const noexcept { return non_json_bodies_; }

  std::vector<std::string_view> names_in_no_record(const FieldSet& known) const {
    std::vector<std::string_view> spellings;
    for (const Doubt& doubt : doubts_) {
      const sql::Name& name = program_->names[doubt.name_index];
      if (!doubt.seen && !known.contains(name.path)) spellings.emplace_back(name.spelling);
    }
    return spellings;
  }

  std::vector<std::string> type_hints() const {
    std::vector<std::string> hints;
    for (const Doubt& doubt : doubts_)
      if (doubt.held.any())
        hints.push_back(sql::type_hint(program_->names[doubt.name_index], doubt.held));
    return hints;
  }

 private:
  // A name that no record has yet had with a type that the expression can use.
  struct Doubt {
    std::size_t name_index = 0;
    bool seen = false;
    sql::Types held;
  };

  void settle_doubts() noexcept {
    for (Doubt& doubt : doubts_) {
      const Value* value = look_up(doubt.name_index);
      if (!value) continue;
      doubt.seen = true;
      doubt.held |= sql::type_of(*value);
    }
    std::erase_if(doubts_, [this](const Doubt& doubt) {
      const sql::Types usable = program_->names[doubt.name_index].compared_with;
      return doubt.seen && (usable.none() || (usable & doubt.held).any());
    });
  }

  // Null if the record lacks the name.
  const Value* look_up(std::size_t name_index) noexcept {
    const sql::Name& name = program_->names[name_index];
    if (const Value* header = header_value(name_index, name.path)) {
      // `sluice append` stores a number that no header can hold as its text.
      const auto* text = std::get_if<std::string_view>(header);
      if (!text || !sql::spells_wide_number(*text)) return header;
      const Value* field = body_field(name_index);
      const Value number = sql::parse_number(*text, sql::OutOfRange::kRound).value_or(kUnknown);
      const bool copied =
          field != nullptr && sql::compare(*field, Comparison::kEqual, number) == Truth::kTrue;
      return copied ? field : header;
    }
    if (const Value* field = body_field(name_index)) return field;
    if (name.section_header) {
      if (const Value* header = header_value(name_index, *name.section_header)) return header;
    }
    return sql::is_unknown(name.fallback) ? nullptr : &name.fallback;
  }

  const Value* header_value(std::size_t name_index, std::string_view header_name) noexcept {
    const std::optional<HeaderValue> header = record_->header(header_name);
    return header ? &(header_values_[name_index] = sql::from_header(*header)) : nullptr;
  }

  const Value* body_field(std::size_t name_index) noexcept {
    if (!body_status_) body_status_ = body_.read(record_->body());
    return body_.find(name_index);
  }

  // Literals and fields are used where they lie: copying a Value that was just written stalls the
  // CPU for longer than comparing it takes. Any other value is put in `scratch`.
  const Value& view(const Node& node, Value& scratch) noexcept {
    if (node.operation == Operation::kLiteral) return node.literal;
    if (node.operation != Operation::kName) return scratch = evaluate(node);
    const Value* value = look_up(node.index);
    return value ? *value : kUnknown;
  }

  Value evaluate(const Node& node) noexcept {
    using std::chrono::nanoseconds;
    switch (node.operation) {
      case Operation::kLiteral:
        return node.literal;
      case Operation::kName: {
        const Value* value = look_up(node.index);
        return value ? *value : kUnknown;
      }
      case Operation::kKey: {
        const std::optional<std::string_view> key = record_->key();
        return key ? Value(*key) : Value();
      }
      case Operation::kBody:
        return record_->body();
      case Operation::kOffset:
        return Integer{record_->offset()};
      case Operation::kTimeMs:
        return whole_milliseconds(nanoseconds(record_->time_ns()));
      case Operation::kTimeNs:
        return Integer{record_->time_ns()};
      case Operation::kAppendTimeMs:
        return whole_milliseconds(nanoseconds(record_->append_time_ns()));
      case Operation::kAppendTimeNs:
        return Integer{record_->append_time_ns()};
      case Operation::kNowMs:
        return whole_milliseconds(std::chrono::system_clock::now().time_since_epoch());
      case Operation::kArithmetic: {
        Value result = evaluate(node.operands.front());
        for (std::size_t i = 0; i < node.arithmetic.size(); ++i)
          result = sql::calculate(result, node.arithmetic[i], evaluate(node.operands[i + 1]));
        return result;
      }
      default: {
        const Truth truth = test(node);
        return truth == Truth::kUnknown ? Value() : Value(truth == Truth::kTrue);
      }
    }
  }

  Truth test(const Node& node) noexcept {
    const std::vector<Node>& operands = node.operands;
    switch (node.operation) {
      case Operation::kOr:
        return test_until(Truth::kTrue, operands);
      case Operation::kAnd:
        return test_until(Truth::kFalse, operands);
      case Operation::kNot:
        return sql::negate(test(operands[0]));
      case Operation::kCompare: {
        Value left;
        Value right;
        return sql::compare(view(operands[0], left), node.comparison, view(operands[1], right));
      }
      case Operation::kBetween: {
        const Value value = evaluate(operands[0]);
        return std::min(sql::compare(value, Comparison::kAtLeast, evaluate(operands[1])),
                        sql::compare(value, Comparison::kAtMost, evaluate(operands[2])));
      }
      case Operation::kIn:
        return test_in(evaluate(operands[0]), std::span(operands).subspan(1),
                       [this](const Node& item) { return evaluate(item); });
      case Operation::kInTags: {
        const Value value = evaluate(operands[0]);
        return test_in(value, record_->tags(), [](std::string_view tag) { return Value(tag); });
      }
      case Operation::kLike: {
        const Value value = evaluate(operands[0]);
        const auto* text = std::get_if<std::string_view>(&value);
        return text ? sql::to_truth(program_->patterns[node.index].matches(*text))
                    : Truth::kUnknown;
      }
      case Operation::kAnyTagLike:
        return sql::to_truth(std::ranges::any_of(record_->tags(), [&](std::string_view tag) {
          return program_->patterns[node.index].matches(tag);
        }));
      case Operation::kIsNull:
        return sql::to_truth(sql::is_unknown(evaluate(operands[0])));
      case Operation::kUntagged:
        return sql::to_truth(record_->tags().empty());
      case Operation::kTombstone:
        return sql::to_truth(record_->tombstone());
      default: {
        const Value value = evaluate(node);
        const bool* flag = std::get_if<bool>(&value);
        return flag ? sql::to_truth(*flag) : Truth::kUnknown;
      }
    }
  }

  // OR and AND: one `decisive` operand settles the answer, whatever is unknown.
  Truth test_until(Truth decisive, std::span<const Node> operands) noexcept {
    Truth result = sql::negate(decisive);
    for (const Node& operand : operands) {
      const Truth truth = test(operand);
      if (truth == decisive) return truth;
      if (truth == Truth::kUnknown) result = truth;
    }
    return result;
  }

  template <typename Item, typename ValueOf>
  static Truth test_in(const Value& value, std::span<const Item> items, ValueOf value_of) noexcept {
    if (sql::is_unknown(value)) return Truth::kUnknown;
    return sql::to_truth(std::ranges::any_of(items, [&](const Item& item) {
      return sql::compare(value, Comparison::kEqual, value_of(item)) == Truth::kTrue;
    }));
  }

  std::shared_ptr<const sql::Program> program_;
  sql::BodyFields body_;
  std::vector<Value> header_values_;  // One for each name.
  std::vector<Doubt> doubts_;
  std::uint64_t non_json_bodies_ = 0;

  // Of the record being evaluated. The status is empty until a name needs the body.
  const Record* record_ = nullptr;
  std::optional<BodyStatus> body_status_;
};

Evaluator::Evaluator(Expression expression)
    : state_(std::make_unique<State>(std::move(expression.program_))) {}

Evaluator::Evaluator(Evaluator&&) noexcept = default;
Evaluator& Evaluator::operator=(Evaluator&&) noexcept = default;
Evaluator::~Evaluator() = default;

std::expected<bool, std::errc> Evaluator::matches(const Record& record) noexcept {
  return state_->matches(record);
}

std::uint64_t Evaluator::non_json_bodies() const noexcept { return state_->non_json_bodies(); }

std::vector<std::string_view> Evaluator::names_in_no_record(const FieldSet& known) const {
  return state_->names_in_no_record(known);
}

std::vector<std::string> Evaluator::type_hints() const { return state_->type_hints(); }

}  // namespace sluice::filter
