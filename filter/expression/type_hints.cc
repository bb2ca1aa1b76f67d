#include "filter/expression/type_hints.h"

#include <array>
#include <string_view>

namespace sluice::filter::sql {
namespace {

constexpr Types kStrings{0b0001};
constexpr Types kNumbers{0b0010};
constexpr Types kBooleans{0b0100};
constexpr Types kContainers{0b1000};

// Empty if only a record can tell.
Types type_of_node(const Node& node) {
  if (node.operation == Operation::kLiteral) return type_of(node.literal);
  if (node.operation == Operation::kName) return {};
  if (node.operation == Operation::kKey || node.operation == Operation::kBody) return kStrings;
  return is_condition(node.operation) ? kBooleans : kNumbers;
}

// What the operand at `index` has to hold for `node` to make anything of it.
Types type_needed(const Node& node, std::size_t index) {
  switch (node.operation) {
    case Operation::kArithmetic:
      return kNumbers;
    case Operation::kLike:
    case Operation::kInTags:
      return kStrings;
    case Operation::kOr:
    case Operation::kAnd:
    case Operation::kNot:
      return kBooleans;
    default:
      break;
  }
  if (index > 0) return type_of_node(node.operands.front());
  Types types;
  for (const Node& other : node.operands) types |= type_of_node(other);
  return types;
}

void note_use(const Node& node, Types needed, std::vector<Name>& names) {
  if (node.operation == Operation::kName) names[node.index].compared_with |= needed;
  for (std::size_t i = 0; i < node.operands.size(); ++i)
    note_use(node.operands[i], type_needed(node, i), names);
}

std::string in_words(Types types) {
  constexpr std::array kWords{"strings", "numbers", "booleans", "arrays or objects"};
  std::string words;
  for (std::size_t type = 0; type < types.size(); ++type)
    if (types[type]) words.append(words.empty() ? "" : " and ").append(kWords[type]);
  return words;
}

std::string_view way_out(Types held) {
  if ((held & kStrings).any()) return "compare it with a string, in quotes";
  if ((held & kNumbers).any()) return "compare it with a number, without quotes";
  if ((held & kBooleans).any()) return "compare it with TRUE or FALSE";
  return "name a field or an element inside it, or tag an array and use IN @tags";
}

}  // namespace

Types type_of(const Value& value) noexcept {
  if (is_unknown(value)) return {};
  if (std::holds_alternative<bool>(value)) return kBooleans;
  if (std::holds_alternative<Container>(value)) return kContainers;
  const bool number =
      std::holds_alternative<Integer>(value) || std::holds_alternative<double>(value);
  return number ? kNumbers : kStrings;
}

void note_compared_types(Program& program) { note_use(program.root, kBooleans, program.names); }

std::string type_hint(const Name& name, Types held) {
  return name.spelling + " held only " + in_words(held) + ", but the expression needs " +
         in_words(name.compared_with) + " there; " + std::string(way_out(held));
}

}  // namespace sluice::filter::sql
