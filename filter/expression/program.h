// What the parser makes and the evaluator runs.
#pragma once

#include <bitset>
#include <cstddef>
#include <forward_list>
#include <optional>
#include <string>
#include <vector>

#include "filter/expression/like.h"
#include "filter/expression/value.h"

namespace sluice::filter::sql {

enum class Operation : std::uint8_t {
  // Values.
  kLiteral,
  kName,
  kKey,
  kBody,
  kOffset,
  kTimeMs,
  kTimeNs,
  kAppendTimeMs,
  kAppendTimeNs,
  kNowMs,
  kArithmetic,
  // Conditions.
  kOr,
  kAnd,
  kNot,
  kCompare,
  kBetween,
  kIn,
  kLike,
  kIsNull,
  kInTags,
  kAnyTagLike,
  kUntagged,
  kTombstone,
};

constexpr bool is_condition(Operation operation) noexcept { return operation >= Operation::kOr; }

// A chain such as `a OR b OR c` or `a + b - c` is one node, so only nesting deepens the tree.
struct Node {
  Operation operation = Operation::kLiteral;
  std::vector<Node> operands;
  Comparison comparison = Comparison::kEqual;
  std::vector<Arithmetic> arithmetic;  // What stands between each two operands.
  std::size_t index = 0;               // Into Program::names or Program::patterns.
  Value literal;
  std::string_view text;  // Of an operand of AND or OR, as it was written.
};

// A set of strings, numbers, booleans and containers.
using Types = std::bitset<4>;

// A name stands for the first of these that a record has: the header called `path`, the body's
// field at `path`, `section_header`, and `fallback`.
struct Name {
  std::string path;
  std::optional<std::string> section_header;  // What RabbitMQ means by it, such as x by a.x.
  Value fallback;
  std::string spelling;
  Types compared_with;
};

struct Program {
  std::string text;
  Node root;
  std::vector<Name> names;  // Distinct.
  std::vector<LikePattern> patterns;
  std::forward_list<std::string> literal_bytes;  // What the literals view; a list never moves them.
};

}  // namespace sluice::filter::sql
