// What the parser makes and the evaluator runs.
#pragma once

#include <cstddef>
#include <forward_list>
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
};

// A name stands for the first of these three that a record has.
struct Name {
  std::string header;
  std::vector<std::string> body_path;
  Value fallback;
  std::string spelling;
};

struct Program {
  std::string text;
  Node root;
  std::vector<Name> names;  // Distinct.
  std::vector<LikePattern> patterns;
  std::forward_list<std::string> literal_bytes;  // What the literals view; a list never moves them.
};

}  // namespace sluice::filter::sql
